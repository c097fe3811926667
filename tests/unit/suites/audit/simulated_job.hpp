// The histories of a made-up job that does everything right, for tests to damage.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <list>

#include "lib/history/writer.hpp"
#include "models/files.hpp"
#include "suites/audit/audit.hpp"

namespace lockstep::audit {

struct SimulatedRank {
  struct Step {
    std::vector<history::Intent> intents;
    std::vector<history::Commit> commits;
  };

  Step& at(std::int64_t step) { return steps.at(step - header.first_step); }
  history::Intent& intent(std::int64_t step) { return at(step).intents.at(0); }
  history::Commit& commit(std::int64_t step) { return at(step).commits.at(0); }
  std::vector<std::int64_t>& samples(std::int64_t step) { return intent(step).samples.value(); }

  history::Header header;
  std::vector<Step> steps;
  bool finished = true;
};

/// An epoch is 50 samples in 5 steps: four windows of 12, then one of 2.
struct SimulatedJob {
  static constexpr std::int64_t epoch_samples = 50;
  static constexpr std::int64_t window = 12;
  static constexpr std::int64_t epoch_steps = 5;

  explicit SimulatedJob(int ranks = 3, std::int64_t steps = 12) { run(ranks, 1, steps); }

  /// A new generation, which `rank()` then refers to.
  void run(int ranks, std::int64_t first_step, std::int64_t last_step);
  SimulatedRank& rank(int number) { return generations.back().at(number); }

  void each_rank(const std::function<void(SimulatedRank&)>& change);
  void each_intent(const std::function<void(history::Intent&)>& change);
  /// Of the last generation, from a step on.
  void each_commit(std::int64_t from, const std::function<void(history::Commit&)>& change);

  void write(const std::string& folder) const;

  std::list<std::vector<SimulatedRank>> generations;
};

class AuditTest : public FileTest {
 protected:
  /// In a new folder.
  std::string saved(const SimulatedJob& job) {
    const std::string path = folder() / std::to_string(++jobs_);
    job.write(path);
    return path;
  }
  Report audit(const SimulatedJob& job, const Settings& settings = {}) {
    return audit_job(saved(job), settings);
  }

 private:
  int jobs_ = 0;
};

const Verdict& verdict_of(const Report& report, std::string_view check);
/// The whole report, for a failed assertion to print.
std::string text_of(const Report& report);

/// For a finding that names no step, or no rank.
inline constexpr auto none = std::nullopt;

struct Expected {
  std::string_view check;
  std::optional<std::int64_t> step;
  std::optional<int> rank;
  /// Part of the message, the cause or the tensor.
  std::string_view words;
  Status status = Status::fail;
};

testing::AssertionResult finds(const Report& report, const Expected& expected);
testing::AssertionResult passes(const Report& report);

}  // namespace lockstep::audit
