// Checks and times every pair of hosts, and judges each host and link.
#pragma once

#include "bench/links/judge.hpp"
#include "launch/job.hpp"
#include "launch/method_variant.hpp"
#include "lib/results/record.hpp"

namespace lockstep::links {

inline constexpr int most_hosts = 2048;

/// What to check, and how.
struct Settings {
  MethodVariant method;
  Cluster cluster;
  /// Hosts besides those, which did not start.
  std::vector<HostFailure> absent;
  /// Of a message; a multiple of 8. Zero sizes it for each link.
  std::size_t bytes = 0;
  /// How many GPUs each host has for the method. Each has a rail: it and its like on the other hosts, with
  /// the network that joins them.
  int gpus = 0;
  /// The share of the usual speed below which a pair is slow.
  double slow_below = 0.6;
  std::function<void(const std::string& text)> on_progress = [](const std::string&) {};
};

struct HostResult {
  std::string name;
  Verdict verdict = Verdict::untested;
  /// A sentence that names it.
  std::string message;
  /// Medians over its finished pairs, or 0 without any.
  double sends = 0;
  double receives = 0;
  double latency_us = 0;
};

struct Result {
  /// Nothing is judged then.
  bool interrupted = false;
  std::vector<HostResult> hosts;
  /// What was measured, in a sentence.
  std::string summary;
  /// In 10^9 bytes a second, or 0 if no pair finished.
  double usual_speed = 0;
  /// Whether there were enough pairs to compare.
  bool has_judged_speed = false;
  /// A sentence for each rejected host, and then for each bad link or rail.
  std::vector<std::string> faults;
};

/// Between the hosts themselves, or with `gpu` on that rail. Writes each `link` record as it is measured, and
/// then the verdicts. Throws `unsupported` if the method is unavailable or cannot send.
Result check_pairs(const Settings& settings, std::optional<int> gpu, const RecordSink& sink);

}  // namespace lockstep::links
