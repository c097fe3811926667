#pragma once

#include <map>
#include <tuple>

#include "lib/results/record.hpp"
#include "suites/conformance/judge/causes.hpp"

namespace lockstep::conformance {

/// Sums cases up in `check` records: one for each collective, type, op and rank count that was tried.
class CheckRecords {
 public:
  void skip(const Case& c, const std::string& reason);
  void pass(const Case& c);
  void fail(const Failure& failure, const Cause& cause, const std::string& repeat);
  /// Sends the records, and starts afresh. `setting` is the library's, if the check ran under one.
  void flush(const std::string& method, const std::string& setting, const RecordSink& sink);

 private:
  /// A record has the status of its most severe case.
  struct Status {
    std::string_view name;
    int severity;
  };
  static constexpr Status skipped{"skip", 0};
  static constexpr Status passed{"pass", 1};
  static Status status_of(const Cause& cause);

  struct Row {
    Status status = skipped;
    std::int64_t calls = 0;
    std::int64_t failures = 0;
    bool crossed = false;
    /// What the record says of the case that gave the status.
    std::vector<std::pair<std::string_view, std::string>> texts;
    std::size_t count = SIZE_MAX;
    int rank = -1;
  };

  Row& row(const Case& c);
  Row& add_calls(const Case& c);

  std::map<std::tuple<int, Collective, std::string_view, std::string_view>, Row> rows_;
};

}  // namespace lockstep::conformance
