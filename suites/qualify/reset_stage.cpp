#include <fmt/core.h>

#include <algorithm>

#include "bench/reset/resets.hpp"
#include "lib/counted.hpp"
#include "lib/text.hpp"
#include "suites/qualify/comparisons.hpp"
#include "suites/qualify/stages.hpp"

namespace lockstep::qualify {
namespace {

void time_resets(Qualification& qualification) {
  bench::ResetComparison resets{.comparison = comparison_of(qualification, {}, Seconds(8)),
                                .state_bytes = 1 << 20};
  bench::Comparison& comparison = resets.comparison;
  comparison.ranks = ranks_to_kill_among(comparison.ranks);
  comparison.cluster = {.facts = comparison.cluster.facts};
  comparison.methods.clear();
  for (const Candidate& method : qualification.methods) {
    const std::string obstacle = obstacle_on_this_host(probe_on_this_host(method), comparison.ranks);
    obstacle.empty() ? comparison.methods.push_back(method) : qualification.skip(method.name, obstacle);
  }
  const bench::ResetResults results = bench::run_resets(resets, qualification.run.sink());
  add_rows(qualification, results.methods, {"recovery"}, [&](std::size_t index) {
    const bench::Series& kills = results.methods[index].cases.front();
    return fmt::format("{} in {:.1f} ms; the median of {} among {} ranks, with {} of state",
                       results.restarts[index] ? "restarts from a checkpoint" : "re-forms",
                       kills.time_us() / 1000, counted(kills.launches_us.size(), "kill"), comparison.ranks,
                       format_size(resets.state_bytes));
  });
}

}  // namespace

int ranks_to_kill_among(int ranks) { return std::clamp(ranks, 3, 4); }

Availability probe_on_this_host(const MethodVariant& method) {
  Availability library = probe(find_method(method.options), method.options);
  require_available(method.name, library);
  return library;
}

std::string obstacle_on_this_host(const Availability& library, int ranks) {
  if (library.gpus == 0 || library.gpus >= ranks) return "";
  return fmt::format("it takes {} GPUs on this host, which has {}", ranks, library.gpus);
}

std::string host_for_kills(const Cluster& cluster) {
  const auto is_local = [&](const HostSlots& host) { return cluster.is_local(host); };
  return cluster.hosts.empty() || std::ranges::any_of(cluster.hosts, is_local) ? "" : cluster.hosts[0].name;
}

void reset_stage(Qualification& qualification) {
  const JobSettings& job = qualification.settings.job;
  if (job.ranks == 1) return qualification.skip("", "one rank has no peer to lose");
  if (const std::string host = host_for_kills(job.cluster); !host.empty()) {
    return qualification.skip(
        "",
        fmt::format("resets are timed on the command's own host; run `lockstep bench reset` on {}", host));
  }
  qualification.attempt("", [&] { time_resets(qualification); });
}

}  // namespace lockstep::qualify
