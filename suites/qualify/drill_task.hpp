// A drill signals its workers itself, so on another host the whole of it runs as the one rank of a job.
#pragma once

#include <variant>

#include "suites/qualify/qualification.hpp"

namespace lockstep::qualify {

struct DrillResult {
  Row::Status status = Row::Status::fail;
  std::string text;
  bool interrupted = false;
};

/// One method's drill.
struct DrillTask {
  static constexpr std::string_view name = "drill_stage";
  /// Each round's records, and then the result.
  using Reply = std::variant<DrillResult, Record>;

  int ranks = 0;
  MethodVariant method;
  /// Where the rounds' histories and logs are kept, on the command's host.
  std::string folder;
};

/// Only in a build with models.
void drill_stage_worker(const DrillTask& task);

}  // namespace lockstep::qualify
