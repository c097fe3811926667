#include "cli/support/host_survey.hpp"

#include "cli/support/print.hpp"
#include "lib/fail.hpp"
#include "suites/common/host_survey.hpp"

namespace lockstep::cli {

std::vector<HostFailure> survey_hosts(RunFolder& run, CommonFlags& common) {
  return record_hosts(run, common, [](std::string_view line) { print_line(line, stderr); });
}

void require_hosts(RunFolder& run, CommonFlags& common, bool is_elastic) {
  CommonFlags all = common;
  const std::string cause = describe_failures(survey_hosts(run, is_elastic ? all : common));
  if (is_elastic || cause.empty()) return;
  run.failure("hosts", "", cause);
  run.finish(Status::failed);
  fail(ErrorCode::aborted, "{}", cause);
}

}  // namespace lockstep::cli
