#include "launch/host_survey.hpp"

#include "launch/hosts/cluster_facts.hpp"
#include "launch/hosts/gpus.hpp"
#include "launch/job.hpp"
#include "launch/task.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/results/results_file.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

/// Runs the task as one rank on each host. Returns the hosts that failed, or else fills `answers`.
std::vector<HostFailure> ask_hosts(const Cluster& cluster, const Options& options, const SurveyTask& task,
                                   std::vector<SurveyTask::Reply>& answers) {
  const std::vector<HostSlots>& hosts = cluster.hosts;
  Job job{.command = worker_command(task),
          .ranks = static_cast<int>(hosts.size()),
          .options = {.method = "tcp", .timeout = options.timeout, .address = options.address},
          .time_limit = 4 * std::max(options.timeout.value_or(default_timeout), default_timeout),
          .cluster = cluster};
  job.cluster.store.clear();
  for (HostSlots& host : job.cluster.hosts) host.slots = 1;
  std::vector<SurveyTask::Reply> replies(hosts.size());
  job.on_reply = reply_handler<SurveyTask>([&](int rank, const auto& answer) { replies.at(rank) = answer; });
  const Outcome outcome = run_job(job);
  if (outcome.kind == Outcome::Kind::finished) {
    answers = std::move(replies);
    return {};
  }
  if (outcome.kind != Outcome::Kind::interrupted) {
    if (!outcome.failed_hosts.empty()) return outcome.failed_hosts;
    if (outcome.rank >= 0) return {{hosts[outcome.rank].name, "cannot run a rank: " + outcome.cause}};
  }
  fail(ErrorCode::aborted, "{}", outcome.cause);
}

/// Asks again without those that fail, and leaves only those that answered in `cluster`.
template <class Answer>
Survey<Answer> ask_each_host(Cluster& cluster, const Options& options, const SurveyTask& task) {
  std::map<std::string, HostFailure>& failed = cluster.facts->failures;
  Survey<Answer> survey;
  std::vector<SurveyTask::Reply> answers;
  while (answers.empty()) {
    std::erase_if(cluster.hosts, [&](const HostSlots& host) {
      if (failed.contains(host.name)) survey.absent.push_back(failed.at(host.name));
      return failed.contains(host.name);
    });
    if (cluster.hosts.empty()) break;
    for (const HostFailure& failure : ask_hosts(cluster, options, task, answers))
      failed.emplace(failure.host, failure);
  }
  for (std::size_t i = 0; i < answers.size(); ++i)
    survey.hosts.emplace_back(std::get<Answer>(answers[i])).host = cluster.hosts[i].name;
  return survey;
}

HostInfo describe_this_host(const SurveyTask& task) {
  HostInfo info{.cpu = cpu_model(),
                .cores = usable_cores(),
                .memory_bytes = total_memory(),
                .versions = {{"lockstep", LOCKSTEP_VERSION}, {"kernel", kernel_release()}},
                .variables = recorded_variables()};
  for (const char* module : {"nvidia", "mlx5_core", "efa"}) {
    if (const auto version = read_small_file(fmt::format("/sys/module/{}/version", module)))
      info.versions[fmt::format("{} driver", module)] = trim(*version);
  }
  for (const std::string& name : task.methods) {
    const Options options{.method = name, .plugin = task.plugin, .library = task.library};
    try {
      const Method method = find_method(options);
      const Availability found = method.plugin.empty() ? Availability() : probe(method, options);
      if (found.available) info.versions[method.engine + " library"] = found.library + " " + found.version;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its absence here shows as a difference
    }
  }
  return info;
}

}  // namespace

void survey_worker(const SurveyTask& task) {
  if (!task.about_gpus) return reply<SurveyTask>(describe_this_host(task));
  reply<SurveyTask>(
      examine_gpus({.method = task.methods.at(0), .plugin = task.plugin, .library = task.library}));
}

HostSurvey survey_hosts(const Cluster& cluster, const Options& options,
                        const std::vector<std::string>& methods) {
  Cluster present = cluster;
  HostSurvey survey =
      ask_each_host<HostInfo>(present, options, {false, methods, options.plugin, options.library});
  for (std::size_t i = 0; i < survey.hosts.size(); ++i) survey.hosts[i].slots = present.hosts[i].slots;
  return survey;
}

GpuSurvey survey_gpus(const Options& options, int ranks, const Cluster& cluster) {
  if (!cluster.needs_agents(ranks)) return {{examine_gpus(options)}};
  std::map<std::string, HostGpus>& answers =
      cluster.facts->gpus[{options.method, options.plugin, options.library}];
  const auto used = std::span(cluster.hosts).first(cluster.place(ranks).back() + 1);
  Cluster unasked = cluster;
  unasked.hosts.resize(used.size());
  std::erase_if(unasked.hosts, [&](const HostSlots& host) { return answers.contains(host.name); });
  const GpuSurvey asked =
      ask_each_host<HostGpus>(unasked, options, {true, {options.method}, options.plugin, options.library});
  for (const HostGpus& answer : asked.hosts) answers[answer.host] = answer;
  GpuSurvey survey{.absent = asked.absent};
  for (const HostSlots& host : used) {
    if (answers.contains(host.name)) survey.hosts.push_back(answers.at(host.name));
  }
  return survey;
}

Availability probe_on_hosts(const Method& method, const Options& options, int ranks, const Cluster& cluster) {
  if (!method.traits.needs_gpus || !cluster.needs_agents(ranks)) return probe(method, options);
  Options asked = options;
  asked.method = method.name;
  const std::vector<HostGpus> hosts = survey_gpus(asked, ranks, cluster).hosts;
  // Whoever starts the job names the hosts that are absent.
  if (hosts.empty()) return probe(method, options);
  const HostGpus& least = *std::ranges::min_element(
      hosts, {}, [](const HostGpus& host) { return host.library.available ? host.library.gpus : -1; });
  Availability found = least.library;
  if (!found.available) found.reason = fmt::format("on {}, {}", least.host, found.reason);
  return found;
}

}  // namespace lockstep::launch
