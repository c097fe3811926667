#include "launch/survey/survey.hpp"

#include <map>
#include <set>

#include "collectives/engines/methods.hpp"
#include "launch/survey/gpu_survey.hpp"
#include "launch/worker.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/results/results_file.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

constexpr std::size_t most_named = 8;

/// One rank on each host. Returns those that failed.
std::vector<HostFailure> ask_hosts(HostSurvey& survey, const Options& options, const Record& task) {
  const std::vector<HostSlots>& hosts = survey.present.hosts;
  Job job{.command = worker_command(survey_worker, task),
          .ranks = static_cast<int>(hosts.size()),
          .options = {.method = "tcp", .timeout = options.timeout, .address = options.address},
          .time_limit = 4 * std::max(options.timeout.value_or(default_timeout), default_timeout),
          .cluster = survey.present};
  job.cluster.store.clear();
  for (HostSlots& host : job.cluster.hosts) host.slots = 1;
  std::vector<Record> records(hosts.size());
  job.on_record = [&](int rank, const Record& record) {
    if (record.kind() != "host" && record.kind() != "gpus") return;
    (records.at(rank) = record).set("host", hosts[rank].name).set("slots", hosts[rank].slots);
  };
  const Outcome outcome = run_job(job);
  if (outcome.kind == Outcome::Kind::finished) {
    survey.records = records;
    return {};
  }
  if (outcome.kind != Outcome::Kind::interrupted) {
    if (!outcome.failed_hosts.empty()) return outcome.failed_hosts;
    if (outcome.rank >= 0) return {{hosts[outcome.rank].name, "cannot run a rank: " + outcome.cause}};
  }
  fail(ErrorCode::aborted, "{}", outcome.cause);
}

std::string some_of(std::vector<std::string> names) {
  if (names.size() <= most_named) return join(names, ", ");
  const std::size_t rest = names.size() - most_named;
  names.resize(most_named);
  return fmt::format("{} and {} more", join(names, ", "), rest);
}

/// Nothing if all agree. The most common value comes first.
std::optional<Record> compare_hosts(const std::vector<Record>& hosts, const char* group,
                                    const std::string& name) {
  std::map<std::string, std::vector<std::string>> by_value;
  for (const Record& host : hosts) {
    const Record values = host.object(group);
    by_value[values.has(name) ? values.text(name) : ""].push_back(host.text("host"));
  }
  if (by_value.size() < 2) return std::nullopt;
  std::vector<std::pair<std::string, std::vector<std::string>>> camps(by_value.begin(), by_value.end());
  std::stable_sort(camps.begin(), camps.end(),
                   [](const auto& a, const auto& b) { return a.second.size() > b.second.size(); });
  std::vector<Record> values;
  std::vector<std::string> phrases;
  for (const auto& [value, names] : camps) {
    values.push_back(Record().set("value", value).set("hosts", names));
    phrases.push_back(fmt::format("{} on {}", value.empty() ? "none" : value, some_of(names)));
  }
  return Record("host_difference")
      .set("what", name)
      .set("values", values)
      .set("message", fmt::format("hosts differ in {}: {}", name, join(phrases, "; ")));
}

}  // namespace

HostSurvey ask_each_host(const Cluster& cluster, const Options& options, const Record& task) {
  // A host that failed one survey would cost the next another timeout.
  static std::map<std::string, HostFailure> failed;
  HostSurvey survey{cluster};
  do {
    std::erase_if(survey.present.hosts, [&](const HostSlots& host) {
      if (failed.contains(host.name)) survey.absent.push_back(failed.at(host.name));
      return failed.contains(host.name);
    });
    if (survey.present.hosts.empty()) break;
    for (const HostFailure& failure : ask_hosts(survey, options, task)) failed.emplace(failure.host, failure);
  } while (survey.records.empty());
  return survey;
}

HostSurvey survey_hosts(const Cluster& cluster, const Options& options,
                        const std::vector<std::string>& methods) {
  return ask_each_host(
      cluster, options,
      Record().set("methods", methods).set("plugin", options.plugin).set("library", options.library));
}

void survey_host(const Record& task) {
  if (task.has("gpu_method")) return report(answer_gpu_survey(task));
  const Record here = describe_environment("");
  Record versions = Record().set("lockstep", here.text("lockstep_version")).set("kernel", here.text("os"));
  for (const char* module : {"nvidia", "mlx5_core", "efa"}) {
    if (const auto version = read_small_file(fmt::format("/sys/module/{}/version", module)))
      versions.set(fmt::format("{} driver", module), trim(*version));
  }
  for (const std::string& name : task.texts("methods")) {
    const Options options{.method = name, .plugin = task.text("plugin"), .library = task.text("library")};
    try {
      const Method method = find_method(options);
      const Availability found = method.plugin.empty() ? Availability() : probe(method, options);
      if (found.available) versions.set(method.engine + " library", found.library + " " + found.version);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its absence here shows as a difference
    }
  }
  Record host = Record("host").set("cpu", here.text("cpu")).set("cores", here.integer("cores"));
  host.set("memory_bytes", here.integer("memory_bytes")).set("versions", versions);
  report(host.set("variables", here.object("variables")));
}

std::vector<Record> differences_between(const std::vector<Record>& hosts) {
  std::vector<Record> differences;
  for (const char* group : {"versions", "variables"}) {
    std::set<std::string> names;
    for (const Record& host : hosts) {
      for (const std::string& name : host.object(group).keys()) names.insert(name);
    }
    for (const std::string& name : names) {
      if (const auto difference = compare_hosts(hosts, group, name)) differences.push_back(*difference);
    }
  }
  return differences;
}

}  // namespace lockstep::launch
