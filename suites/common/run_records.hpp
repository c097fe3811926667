#pragma once

#include <utility>

#include "collectives/methods/methods.hpp"
#include "lib/results/results_file.hpp"

namespace lockstep {

/// Appends to one run's results file, and makes the records that every kind of run has.
class RunRecords {
 public:
  explicit RunRecords(ResultsFile file) : file_(std::move(file)) {}

  [[nodiscard]] const std::string& folder() const { return file_.folder(); }
  void append(const Record& record) { file_.append(record); }
  [[nodiscard]] RecordSink sink();

  /// The `method` record, from what probe() found.
  void describe(const Method& method, const Availability& availability);
  /// `method` is empty for a stage that has none.
  void failure(std::string_view stage, std::string_view method, std::string_view message);
  void not_tested(std::string_view stage, std::string_view method, std::string_view reason);

 private:
  ResultsFile file_;
};

}  // namespace lockstep
