#pragma once

#include "cli/support/common_flags.hpp"
#include "cli/support/progress.hpp"
#include "cli/support/status.hpp"
#include "launch/process/event_loop.hpp"
#include "suites/common/run_records.hpp"

namespace lockstep::cli {

/// One run's results.jsonl, from its `environment` record to its `end` record. Refuse bad input before
/// making one, so that the same --out can be given again. While it lives, a request to end does not kill the
/// command, which can then close the run.
class RunFolder : public RunRecords {
 public:
  /// In `common.out`, or if that is empty in a new folder under lockstep-results/.
  RunFolder(const std::string& command, const Arguments& arguments, const CommonFlags& common);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  /// Closes a run whose interruption left the command by an exception.
  ~RunFolder();

  /// survey_hosts(), for a command that needs all of its hosts: without one it closes the results and throws.
  /// An elastic job keeps them all, and tries the absent itself.
  void require_hosts(JobSettings& job, bool is_elastic = false);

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
  std::shared_ptr<launch::ClusterFacts> facts_;
  std::string expectations_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace lockstep::cli
