// What the stages of `lockstep qualify` share.
#pragma once

#include <functional>
#include <set>

#include "launch/job.hpp"
#include "suites/common/job_settings.hpp"
#include "suites/common/run_records.hpp"
#include "suites/conformance/verdicts.hpp"

namespace lockstep::qualify {

struct Settings {
  JobSettings job;
  /// Where a method has GPUs, each gets a rank, in place of the job's own ranks.
  bool uses_every_gpu = false;
  /// Every method, not only each engine's default.
  bool full = false;
  /// All of them, with those that the user allows marked so.
  std::vector<conformance::KnownBug> known_bugs;
  /// Fails a method whose known bug no longer shows.
  bool strict = false;
  /// Some of optional_stages(). Empty for all.
  std::vector<std::string> stages;
  /// The folder of the training data. Empty for the default.
  std::string data;
};

/// What one stage found for one method, or with an empty `method` for all.
struct Row {
  /// `allowed` is for a method that is wrong only in ways that the user allows.
  enum class Status : std::uint8_t { pass, allowed, fail, skip };

  std::string_view stage;
  std::string method;
  Status status = Status::pass;
  std::string text;
};

/// How the caller follows the run.
struct Callbacks {
  std::function<void(std::string_view text)> on_progress;
  std::function<void(const Row& row)> on_row;
  /// What the user could do about the rows so far.
  std::function<void(std::string_view text)> on_advice;
  std::function<void(std::string_view text)> on_warning;
};

struct Verdict {
  bool passed = false;
  bool interrupted = false;
  /// What was not tested, which methods are right, and what failed.
  std::vector<std::string> lines;
};

/// One run: its settings, and what its stages have found so far.
class Qualification {
 public:
  Qualification(Settings given, std::vector<Candidate> found, RunRecords& records, Callbacks caller);

  /// Runs a step of the stage unless the run was interrupted. If it throws, it has failed and the run goes
  /// on.
  void attempt(const std::string& method, const std::function<void()>& step);
  /// A step for each available method.
  void attempt_each_method(const std::function<void(Qualification&, const Candidate&)>& step);
  [[nodiscard]] bool is_interrupted() const;
  /// Says what the stage is doing.
  void show(std::string_view text) const;

  /// Adds a row to the stage, and counts it for the verdict. A `skip` is recorded too, but a `fail` must be
  /// in the results already.
  void add_row(const std::string& method, Row::Status status, const std::string& text);
  void pass(const std::string& method, const std::string& text) { add_row(method, Row::Status::pass, text); }
  void fail(const std::string& method, const std::string& text) { add_row(method, Row::Status::fail, text); }
  void skip(const std::string& method, const std::string& why) { add_row(method, Row::Status::skip, why); }
  void fail_and_record(const std::string& method, const std::string& text);
  /// The row for a job that ended so. `text` is for one that finished.
  void add_outcome(const std::string& method, const Outcome& outcome, const std::string& text);

  /// Takes those hosts and their ranks out of the later stages, and adds a row that says so.
  void drop_hosts(const std::vector<std::string>& names);

  /// After the stages. Unless the run was interrupted, it asks whether the results meet the site's figures.
  Verdict conclude(const std::function<bool()>& meets_expectations);

  Settings settings;
  std::vector<Candidate> candidates;
  RunRecords& run;
  Callbacks callbacks;
  /// The name that rows and records get now.
  std::string_view stage;
  /// Such as "3/8", for the progress line.
  std::string place;
  /// The candidates that are available.
  std::vector<Candidate> methods;
  /// Those that did not answer at the start.
  std::vector<HostFailure> absent_hosts;
  std::set<std::string> rejected_hosts;
  /// The least that a host's first GPU has free, or 0 if that is not known.
  std::uint64_t gpu_bytes = 0;
  conformance::Verdicts verdicts;
  /// Set by a stage whose job was interrupted.
  bool interrupted = false;

 private:
  int passes_ = 0;
  std::vector<std::string> failures_;
  std::vector<std::string> skipped_;
};

}  // namespace lockstep::qualify
