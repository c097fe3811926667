#include "cli/support/run_folder.hpp"

#include <filesystem>

#include "cli/support/print.hpp"
#include "cli/support/python.hpp"
#include "launch/host_records.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {

RunFolder::RunFolder(const std::string& command, const Arguments& arguments, const CommonFlags& common)
    : RunRecords(common.out.empty() ? ResultsFile::in_new_folder("lockstep-results", command)
                                    : ResultsFile(common.out)),
      facts_(common.cluster.facts),
      expectations_(common.expect) {
  Arguments words{"lockstep", command};
  words.insert(words.end(), arguments.begin(), arguments.end());
  append(describe_environment(shell_command(words)));
}

RunFolder::~RunFolder() {
  try {
    if (!is_finished_ && launch::HeldSignals::any()) finish(Status::failed, true);
  } catch (const std::exception& error) {
    print_error(error.what());
  }
}

void RunFolder::require_hosts(JobSettings& job, bool is_elastic) {
  JobSettings copy = job;
  const std::string cause = describe_failures(survey_hosts(is_elastic ? copy : job, print_warning));
  if (is_elastic || cause.empty()) return;
  failure("hosts", "", cause);
  finish(Status::failed);
  fail(ErrorCode::aborted, "{}", cause);
}

void RunFolder::record_facts() {
  for (const Record& group : launch::take_group_records(*facts_)) append(group);
}

bool RunFolder::meets_expectations(Progress& progress) {
  record_facts();
  if (expectations_.empty()) return true;
  const PythonResult judged =
      run_python("expect", {expectations_, std::filesystem::absolute(folder()), "--record"});
  progress.print(judged.output);
  if (judged.status == Status::bad_input) failure("expect", "", judged.output);
  return judged.status == Status::ok;
}

Status RunFolder::finish(Status status, bool interrupted) {
  is_finished_ = true;
  if (launch::HeldSignals::any() && !interrupted) {
    print_error("interrupted");
    status = Status::failed;
    interrupted = true;
  }
  record_facts();
  const char* verdict = status == Status::ok ? "pass" : "fail";
  if (status == Status::unavailable) verdict = "unavailable";
  append(Record("end")
             .set("status", interrupted ? "interrupted" : verdict)
             .set("seconds", seconds_since(start_)));
  return status;
}

}  // namespace lockstep::cli
