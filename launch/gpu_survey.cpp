#include "launch/survey/gpu_survey.hpp"

#include <map>

#include "launch/survey/gpus.hpp"
#include "launch/survey/survey.hpp"

namespace lockstep::launch {
namespace {

HostGpus gpus_in_answer(const Record& answer) {
  const auto count = [&](std::string_view key) { return static_cast<int>(answer.integer(key)); };
  return {.host = answer.text("host"),
          .present = count("present"),
          .granted = count("granted"),
          .usable = count("usable"),
          .trouble = answer.text("trouble"),
          .library = {.available = answer.flag("available"),
                      .reason = answer.text("reason"),
                      .library = answer.text("library"),
                      .path = answer.text("path"),
                      .version = answer.text("version"),
                      .recovery = {answer.flag("creates"), answer.flag("shrinks")},
                      .takes_device_buffers = answer.flag("takes_device_buffers"),
                      .gpus = count("gpus")}};
}

}  // namespace

Record gpu_record(const HostGpus& gpus) {
  Record record = Record("gpus").set("host", gpus.host).set("present", gpus.present);
  return record.set("granted", gpus.granted).set("usable", gpus.usable).set("trouble", gpus.trouble);
}

Record answer_gpu_survey(const Record& task) {
  const HostGpus gpus = examine_gpus(
      {.method = task.text("gpu_method"), .plugin = task.text("plugin"), .library = task.text("library")});
  const Availability& found = gpus.library;
  Record answer = gpu_record(gpus).set("available", found.available).set("reason", found.reason);
  answer.set("library", found.library).set("path", found.path).set("version", found.version);
  answer.set("creates", found.recovery.creates).set("shrinks", found.recovery.shrinks);
  return answer.set("takes_device_buffers", found.takes_device_buffers).set("gpus", found.gpus);
}

GpuSurvey survey_gpus(const Options& options, int ranks, const Cluster& cluster) {
  if (!cluster.needs_agents(ranks)) return {{examine_gpus(options)}};
  const Record task = Record()
                          .set("gpu_method", options.method)
                          .set("plugin", options.plugin)
                          .set("library", options.library);
  static std::map<std::string, std::map<std::string, HostGpus>> answers_by_task;
  std::map<std::string, HostGpus>& answers = answers_by_task[task.json()];
  const auto used = std::span(cluster.hosts).first(cluster.place(ranks).back() + 1);
  Cluster unasked = cluster;
  unasked.hosts.resize(used.size());
  std::erase_if(unasked.hosts, [&](const HostSlots& host) { return answers.contains(host.name); });
  const HostSurvey asked = ask_each_host(unasked, options, task);
  for (const Record& answer : asked.records) answers[answer.text("host")] = gpus_in_answer(answer);
  GpuSurvey survey{.absent = asked.absent};
  for (const HostSlots& host : used) {
    if (answers.contains(host.name)) survey.hosts.push_back(answers.at(host.name));
  }
  return survey;
}

Availability probe_on_hosts(const Method& method, const Options& options, int ranks, const Cluster& cluster) {
  if (!needs_gpus(method) || !cluster.needs_agents(ranks)) return probe(method, options);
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
