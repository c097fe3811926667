// What a command asks of its hosts before it starts: whether each answers, and what it has.
#pragma once

#include <map>
#include <variant>

#include "launch/hosts/host_gpus.hpp"

namespace lockstep::launch {

/// One host's hardware and software.
struct HostInfo {
  std::string host;
  int slots = 0;
  std::string cpu;
  int cores = 0;
  std::uint64_t memory_bytes = 0;
  /// Of Lockstep, the kernel, drivers and libraries.
  std::map<std::string, std::string> versions;
  /// Those that tune a library, without secrets.
  std::map<std::string, std::string> variables;
};

/// Asks for a HostInfo, or with `about_gpus` for the HostGpus of the one method.
struct SurveyTask {
  static constexpr std::string_view name = "survey";
  using Reply = std::variant<HostInfo, HostGpus>;

  bool about_gpus = false;
  std::vector<std::string> methods;
  std::string plugin;
  std::string library;
};
void survey_worker(const SurveyTask& task);

template <class Answer>
struct Survey {
  /// Of those that answered, in the cluster's order.
  std::vector<Answer> hosts;
  std::vector<HostFailure> absent;
};
using HostSurvey = Survey<HostInfo>;
using GpuSurvey = Survey<HostGpus>;

/// Also asks each host which library it would load for each of the methods. Throws if it is interrupted.
HostSurvey survey_hosts(const Cluster& cluster, const Options& options,
                        const std::vector<std::string>& methods);

/// examine_gpus() on each host of a job of that many ranks, since this host may be a login node, which has
/// none. A host is asked each question once.
GpuSurvey survey_gpus(const Options& options, int ranks, const Cluster& cluster);

/// probe(), but a method that needs GPUs is available if it is on all of the job's hosts that answer, and has
/// the GPUs of the one with the fewest.
Availability probe_on_hosts(const Method& method, const Options& options, int ranks, const Cluster& cluster);

}  // namespace lockstep::launch
