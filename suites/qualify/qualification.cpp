#include "suites/qualify/qualification.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lib/text.hpp"

namespace lockstep::cli {
namespace {

void note(std::vector<std::string>& list, std::string_view stage, const std::string& method) {
  const std::string entry = method.empty() ? std::string(stage) : fmt::format("{} on {}", stage, method);
  if (std::find(list.begin(), list.end(), entry) == list.end()) list.push_back(entry);
}

}  // namespace

void Qualification::attempt(std::string_view stage, const std::string& method,
                            const std::function<void()>& step) {
  interrupted = interrupted || RunFolder::was_interrupted();
  if (interrupted) return;
  progress.show(fmt::format("{} {}", stage, method));
  try {
    step();
  } catch (const std::exception& error) {
    if (!RunFolder::was_interrupted()) break_down(stage, method, error.what());
  }
}

void Qualification::print_row(std::string_view stage, const std::string& method, std::string_view word,
                              std::string_view text) {
  progress.print(fmt::format("{:<6} {:<{}} {:<5} {}", stage, method, settings.full ? 22 : 6, word, text));
}

void Qualification::pass(std::string_view stage, const std::string& method, std::string_view text) {
  ++passes_;
  print_row(stage, method, "pass", text);
}

void Qualification::allow(std::string_view stage, const std::string& method, std::string_view text) {
  ++passes_;
  print_row(stage, method, "WRONG", fmt::format("but allowed: {}", text));
}

void Qualification::fail(std::string_view stage, const std::string& method, std::string_view text) {
  note(failures_, stage, method);
  // The links are the hosts' fault, whichever method carried the messages.
  if (!method.empty() && stage != "links") verdicts.fail(method);
  print_row(stage, method, "FAIL", text);
}

void Qualification::break_down(std::string_view stage, const std::string& method, std::string_view text) {
  run.failure(stage, method, text);
  fail(stage, method, text);
}

void Qualification::skip(std::string_view stage, const std::string& method, std::string_view reason) {
  run.not_tested(stage, method, reason);
  note(skipped_, stage, method);
  print_row(stage, method, "skip", reason);
}

void Qualification::go_on_without(const std::vector<std::string>& hosts) {
  const std::string reason = "the later stages run without " + join(hosts, ", ");
  run.not_tested("hosts", "", reason);
  print_row("hosts", "", "skip", reason);
}

Status Qualification::conclude() {
  progress.print("");
  if (!interrupted && !RunFolder::was_interrupted() && !run.meets_expectations(progress))
    failures_.emplace_back("expectations");
  interrupted = interrupted || RunFolder::was_interrupted();
  if (!skipped_.empty()) progress.print("Not tested: " + join(skipped_, ", "));
  if (!interrupted) {
    if (failures_.empty() && passes_ == 0) failures_.emplace_back("nothing could be tested");
    for (const std::string& line : verdicts.lines(!failures_.empty())) progress.print(line);
  }
  if (!rejected_hosts.empty()) {
    const std::vector<std::string> names(rejected_hosts.begin(), rejected_hosts.end());
    progress.print("Rejected hosts: " + join(names, ", "));
  }
  if (interrupted) {
    progress.print("INTERRUPTED: the results are incomplete");
    return run.finish(Status::failed, true);
  }
  if (!failures_.empty()) progress.print("FAIL: " + join(failures_, ", "));
  return run.finish(failures_.empty() ? Status::ok : Status::failed);
}

}  // namespace lockstep::cli
