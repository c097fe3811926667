#pragma once

#include <functional>
#include <span>
#include <variant>

#include "launch/method_variant.hpp"
#include "suites/conformance/worker/worker.hpp"

namespace lockstep::conformance {

/// Thrown when a signal ends a job.
struct Interrupted {};

/// Starts workers and runs cases on them. A hang, a crash or an error ends the workers: it is attributed to
/// its case, and fresh workers go on with the next.
struct CaseDispatcher {
  /// Asked shortly before a case is sent, and again if it must be sent to fresh workers.
  using Wanted = std::function<bool(const Case&)>;
  using OnResult = std::function<void(const Case&, const CaseOutcome&)>;

  MethodVariant method;
  Cluster cluster;
  /// Each job fills in the ranks, and lengthens the timeout for the size of its cases.
  CheckTask task;

  /// What the engine supports, or why the workers did not get that far.
  [[nodiscard]] std::variant<Support, Finding> ask_for_support(int ranks) const;
  /// Cases with the same rank count share workers if they are neighbours.
  void run(std::span<const Case> cases, const Wanted& wanted, const OnResult& on_result) const;
};

}  // namespace lockstep::conformance
