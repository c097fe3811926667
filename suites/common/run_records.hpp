#pragma once

#include <functional>
#include <utility>

#include "lib/results/results_file.hpp"
#include "suites/common/job_settings.hpp"

namespace lockstep {

/// Appends to one run's results file, and makes the records that every kind of run has.
class RunRecords {
 public:
  explicit RunRecords(ResultsFile file) : file_(std::move(file)) {}

  [[nodiscard]] const std::string& folder() const { return file_.folder(); }
  void append(const Record& record) { file_.append(record); }
  [[nodiscard]] RecordSink sink();

  /// The `method` record, of one that has been probed.
  void describe(const Candidate& candidate);
  /// `method` is empty for a stage that has none.
  void failure(std::string_view stage, std::string_view method, std::string_view message);
  void not_tested(std::string_view stage, std::string_view method, std::string_view reason);

  /// Records what each host has, and records and warns of how they differ. Those that do not answer are
  /// returned, and taken out of `job.cluster`, and their ranks out of `job.ranks`, which is 0 if none is
  /// left.
  std::vector<HostFailure> survey_hosts(JobSettings& job, const std::function<void(std::string_view)>& warn);

 private:
  ResultsFile file_;
};

}  // namespace lockstep
