#pragma once

#include <compare>
#include <map>

#include "lib/history/reader.hpp"
#include "suites/audit/check.hpp"
#include "suites/audit/job_files.hpp"

namespace lockstep::audit {

/// Where a rank stopped.
struct Stop {
  enum class Kind : std::uint8_t { in_step, after_step, finished };

  std::int64_t step = 0;
  Kind kind = Kind::after_step;

  /// From the furthest behind.
  auto operator<=>(const Stop&) const = default;
};

/// Follows one rank's history to its end.
class RankReader {
 public:
  explicit RankReader(const std::string& path);

  [[nodiscard]] const std::optional<history::Header>& header() const { return reader_.header(); }
  std::optional<history::Step> next();
  [[nodiscard]] bool finished() const { return reader_.finished(); }
  /// After the last step.
  [[nodiscard]] Stop stop() const;

 private:
  history::Reader reader_;
  Stop last_;
  std::int64_t committed_ = 0;
};

/// By rank.
using Stops = std::map<int, Stop>;

/// The steps of a job that no reset rolled back, merged over its ranks. It holds one step of each at a time.
class SurvivingSteps {
 public:
  /// With `unfinished`, a job may have stopped early or have been begun anew.
  SurvivingSteps(const std::string& folder, bool unfinished)
      : generations_(surviving_generations(folder)), unfinished_(unfinished) {}

  /// Each generation's start, then each of its steps that some rank committed.
  std::optional<MergedStep> next();

  /// After the last step: whether all that should have been recorded was.
  [[nodiscard]] Verdict evidence() const;

 private:
  struct Rank {
    int number;
    RankReader reader;
    std::optional<history::Step> next;
  };

  MergedStep start(const Generation& generation);
  std::optional<MergedStep> next_step(const Generation& generation);
  MergedStep take(const Generation& generation, std::int64_t step);
  void note_absences(MergedStep& merged);
  void end_generation(const Generation& generation);
  void reach(MergedStep& merged, std::int64_t expected);

  std::vector<Generation> generations_;
  bool unfinished_;
  std::size_t started_ = 0;
  /// Empty between generations.
  std::vector<Rank> ranks_;
  /// A commit missing from the last step. A rank that dies leaves one, so it counts only if more steps
  /// follow.
  std::optional<Finding> missing_commit_;
  std::vector<RankWork> undone_;
  std::int64_t last_step_ = 0;
  std::int64_t steps_ = 0;
  /// Of the last generation, once it has been read.
  Stops stops_;
  Findings findings_;
};

}  // namespace lockstep::audit
