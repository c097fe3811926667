// Runs cases on workers. A hang, a crash or an error ends the workers: it is laid to its case, and fresh ones
// go on with the next.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include <lockstep/options.hpp>

#include "launch/hosts/cluster.hpp"
#include "lib/deadline.hpp"
#include "suites/conformance/judge/verdict.hpp"

namespace lockstep::conformance {

/// Thrown when a signal ends a job.
struct Interrupted {};

struct Survey {
  struct Answer {
    Combination combination;
    /// Empty if it is supported.
    std::string objection;
  };
  std::vector<Answer> answers;
  /// Whether their library takes device buffers, and they have a GPU for those.
  bool reaches_device = false;
  /// Set if the workers did not get that far.
  std::optional<Finding> failure;
};

/// The timeout, and as much again for every 512 MiB that the case has in flight.
Seconds time_for(const Case& c, Seconds timeout);

struct Crew {
  /// Asked shortly before a case is handed out, and again if it must be handed to fresh workers.
  using Wanted = std::function<bool(const Case&)>;
  using Judge = std::function<void(const Case&, const Verdict&)>;

  /// Names the method.
  Options options;
  Cluster cluster;
  bool ours = false;
  /// How long one call may take, before time_for() allows for its size.
  Seconds timeout{};
  /// For the ranks' environment.
  std::vector<std::pair<std::string, std::string>> variables;
  /// A barrier follows each case, so that a race between calls stays within the case that can explain it.
  bool keeps_cases_apart = false;

  [[nodiscard]] Survey survey(int ranks) const;
  /// Cases with the same rank count share workers if they are neighbours.
  void run(std::span<const Case> cases, const Wanted& wanted, const Judge& judge) const;
};

}  // namespace lockstep::conformance
