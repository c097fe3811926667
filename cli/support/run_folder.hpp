#pragma once

#include "cli/support/flags.hpp"
#include "cli/support/progress.hpp"
#include "cli/support/status.hpp"
#include "collectives/engines/methods.hpp"
#include "launch/process/signals.hpp"
#include "lib/results/results_file.hpp"

namespace lockstep::cli {

/// One run's results.jsonl, from its `environment` record to its `end` record. Refuse bad input before
/// making one, so that the same --out can be given again. While it lives, a request to end does not kill the
/// command, which can then close the run.
class RunFolder {
 public:
  /// In `out`, or if that is empty in a new folder under lockstep-results/.
  RunFolder(const std::string& command, const Arguments& arguments, const std::string& out,
            std::string expectations = "");
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  /// Closes a run whose interruption left the command by an exception.
  ~RunFolder();

  /// Whether SIGINT, SIGTERM or SIGHUP has come since the run began.
  [[nodiscard]] static bool was_interrupted() { return launch::HeldSignals::any(); }

  [[nodiscard]] const std::string& folder() const { return file_.folder(); }
  void append(const Record& record) { file_.append(record); }
  [[nodiscard]] RecordSink sink();

  /// The `method` record, from what probe() found.
  void describe(const Method& method, const Availability& availability);
  /// `method` is empty for a stage that has none.
  void failure(std::string_view stage, std::string_view method, std::string_view message);
  void not_tested(std::string_view stage, std::string_view method, std::string_view reason);

  /// Holds the records so far to the expectations file, and prints and records the result. True without one.
  [[nodiscard]] bool meets_expectations(Progress& progress);

  /// Writes the `end` record, without which a run counts as incomplete. Returns `status`, or `failed`
  /// for a run that was interrupted after its last job.
  Status finish(Status status, bool interrupted = false);

 private:
  /// The `group` records of the jobs that have run.
  void record_facts();

  launch::HeldSignals signals_;
  bool is_finished_ = false;
  ResultsFile file_;
  std::string expectations_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace lockstep::cli
