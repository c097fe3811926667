// One job under one script, and the verdict on it.
#pragma once

#include "launch/job.hpp"
#include "suites/audit/audit.hpp"
#include "suites/drills/fault_log.hpp"

namespace lockstep::drill {

struct Round {
  FaultLog faults;
  /// From 1, within its method.
  std::int64_t number = 1;
  std::string method;
  int ranks = 0;
  std::uint64_t seed = 0;
  /// "scripted" unless the script was drawn.
  std::string scenario = "scripted";
  /// "in_place" or "restart"; empty for a user's job.
  std::string recovery;
  std::int64_t steps = 0;
  /// The command that runs it again.
  std::string repeat;
  /// Of its histories; empty if there are none.
  std::string folder;

  Outcome outcome;
  /// Of the final weights, and of an undisturbed run's. Empty for a user's job.
  std::string digest;
  std::string expected_digest;

  /// Set by judge().
  audit::Report audit;
  audit::Verdict verdict;

  [[nodiscard]] bool passed() const { return verdict.status == audit::Status::pass; }
};

/// A round passes only if its job finished, every fault struck, the auditor found nothing and the digest is
/// the expected one.
void judge(Round& round, const audit::Settings& settings);

/// Its `fault` and `reset` records, and last its `drill` record.
std::vector<Record> records_of(const Round& round);

/// For people: one line, and for a round that did not pass more that say why and how to repeat it.
std::string describe(const Round& round);

/// What the rounds on one method add up to.
struct Totals {
  void add(const Round& round);
  [[nodiscard]] bool passed() const { return rounds > 0 && failures == 0 && !interrupted; }
  [[nodiscard]] std::string text() const;

  std::int64_t rounds = 0;
  std::int64_t failures = 0;
  std::int64_t faults = 0;
  std::int64_t kills = 0;
  std::int64_t resets = 0;
  bool restarts = false;
  bool interrupted = false;
};

}  // namespace lockstep::drill
