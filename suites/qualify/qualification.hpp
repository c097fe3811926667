// What the stages of `lockstep qualify` share.
#pragma once

#include <set>

#include "cli/support/common_flags.hpp"
#include "cli/support/known_bug_flags.hpp"
#include "cli/support/progress.hpp"
#include "cli/support/run_folder.hpp"
#include "suites/conformance/verdicts.hpp"

namespace lockstep::cli {

struct QualifySettings {
  CommonFlags common;
  /// Every method, not only each engine's default.
  bool full = false;
  KnownBugFlags known;
  /// Methods whose absence fails the run.
  std::vector<std::string> required;
  /// The folder of the training data. Empty for the default.
  std::string data;
};

/// One run: its settings, and what its stages have found so far.
class Qualification {
 public:
  Qualification(const QualifySettings& given, RunFolder& folder) : settings(given), run(folder) {}

  /// Runs a step of a stage unless the run was interrupted. If it throws, it has failed and the run goes on.
  void attempt(std::string_view stage, const std::string& method, const std::function<void()>& step);

  // Each prints one line of the table.
  void pass(std::string_view stage, const std::string& method, std::string_view text);
  /// For a method that is wrong only in ways that are allowed.
  void allow(std::string_view stage, const std::string& method, std::string_view text);
  /// For a failure that is in the results already.
  void fail(std::string_view stage, const std::string& method, std::string_view text);
  /// These write the record as well.
  void break_down(std::string_view stage, const std::string& method, std::string_view text);
  void skip(std::string_view stage, const std::string& method, std::string_view reason);
  void go_on_without(const std::vector<std::string>& hosts);

  /// Writes the `end` record and prints the verdict.
  Status conclude();

  const QualifySettings& settings;
  RunFolder& run;
  Progress progress;
  /// Those that are available.
  std::vector<Method> methods;
  std::set<std::string> rejected_hosts;
  conformance::Verdicts verdicts;
  bool interrupted = false;

 private:
  void print_row(std::string_view stage, const std::string& method, std::string_view word,
                 std::string_view text);

  int passes_ = 0;
  std::vector<std::string> failures_;
  std::vector<std::string> skipped_;
};

/// On several hosts. It takes those that it rejects and their ranks out of `common`.
void links_stage(Qualification& qualification, const std::vector<HostFailure>& absent, CommonFlags& common);
void check_stage(Qualification& qualification);
void bench_stage(Qualification& qualification);
/// The accumulation and weight-sync checks.
void sync_stage(Qualification& qualification);
/// Refuses data that cannot be trained on, so that this shows before anything runs.
void vet_training(const QualifySettings& settings);
void train_stage(Qualification& qualification);
/// On one of the hosts that are left; on this one if it can.
void drill_stage(Qualification& qualification);
/// In a build with models, the worker of this name runs one method's drill on another host.
inline constexpr std::string_view drill_stage_worker_name = "drill_stage";
void drill_stage_worker(const Record& task);

}  // namespace lockstep::cli
