#include "cli/support/run_folder.hpp"

#include <cstdio>
#include <filesystem>

#include "cli/support/python.hpp"
#include "collectives/engines/plugin/facts.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {

RunFolder::RunFolder(const std::string& command, const Arguments& arguments, const std::string& out,
                     std::string expectations)
    : file_(out.empty() ? ResultsFile::in_new_folder("lockstep-results", command) : ResultsFile(out)),
      expectations_(std::move(expectations)) {
  Arguments words{"lockstep", command};
  words.insert(words.end(), arguments.begin(), arguments.end());
  append(describe_environment(shell_command(words)));
}

RunFolder::~RunFolder() {
  try {
    if (!is_finished_ && was_interrupted()) finish(Status::failed, true);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lockstep: %s\n", printable(error.what()).c_str());
  }
}

RecordSink RunFolder::sink() {
  return [this](const Record& record) { append(record); };
}

void RunFolder::describe(const Method& method, const Availability& availability) {
  append(Record("method")
             .set("method", method.name)
             .set("available", availability.available)
             .set("reason", availability.reason)
             .set("library", availability.library)
             .set("path", availability.path)
             .set("version", availability.version));
}

void RunFolder::failure(std::string_view stage, std::string_view method, std::string_view message) {
  append(Record("failure").set("stage", stage).set("method", method).set("message", message));
}

void RunFolder::not_tested(std::string_view stage, std::string_view method, std::string_view reason) {
  Record record("not_tested");
  record.set("stage", stage);
  if (!method.empty()) record.set("method", method);
  append(record.set("reason", reason));
}

void RunFolder::record_facts() {
  for (const Record& group : take_gathered_facts()) append(group);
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
  if (was_interrupted() && !interrupted) {
    std::fputs("lockstep: interrupted\n", stderr);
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
