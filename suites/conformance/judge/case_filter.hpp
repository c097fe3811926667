// Decides, as a check goes on, which of its cases to leave out after all, and counts them.
#pragma once

#include <map>

#include "suites/conformance/judge/causes.hpp"

namespace lockstep::conformance {

class Gate {
 public:
  explicit Gate(std::optional<Seconds> time_limit);

  /// Lets cases begin until this share of the time limit has passed, so that later ones get their turn.
  void allow_until(double share) { share_ = share; }
  /// Whether to run a case. One that is refused is counted.
  bool admits(const Case& c);
  void count(const std::string& reason) { ++refused_[reason]; }
  /// Each failure that ends the workers costs a new start, and a hang a whole timeout too. So they are
  /// limited.
  void learn(const Case& c, const Cause& cause);
  /// Refuses every case from now on.
  void close(std::string reason) { closed_ = std::move(reason); }

  /// "12 cases: reduce kept ending the workers".
  [[nodiscard]] std::vector<std::string> left_out() const;

 private:
  [[nodiscard]] std::string objection(const Case& c) const;

  Deadline deadline_;
  double share_ = 1;
  std::size_t admitted_ = 0;
  std::uint64_t memory_;
  std::string closed_;
  std::vector<KnownBug> fatal_bugs_;
  std::map<Collective, int> strikes_;
  int all_strikes_ = 0;
  std::map<std::string, std::size_t> refused_;
};

}  // namespace lockstep::conformance
