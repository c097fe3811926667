#include "suites/qualify/qualification.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launch/process/event_loop.hpp"
#include "lib/text.hpp"

namespace lockstep::qualify {

Qualification::Qualification(Settings given, std::vector<Candidate> found, RunRecords& records,
                             Callbacks caller)
    : settings(std::move(given)), candidates(std::move(found)), run(records), callbacks(std::move(caller)) {}

void Qualification::attempt(const std::string& method, const std::function<void()>& step) {
  if (is_interrupted()) return;
  show(method);
  try {
    step();
  } catch (const std::exception& error) {
    if (!is_interrupted()) fail_and_record(method, error.what());
  }
}

void Qualification::attempt_each_method(const std::function<void(Qualification&, const Candidate&)>& step) {
  for (const Candidate& method : methods) attempt(method.name, [&] { step(*this, method); });
}

void Qualification::show(std::string_view text) const {
  callbacks.on_progress(trim(fmt::format("{} {} {}", place, stage, text)));
}

bool Qualification::is_interrupted() const { return interrupted || launch::HeldSignals::any(); }

void Qualification::add_row(const std::string& method, Row::Status status, const std::string& text) {
  const auto add_once = [&](std::vector<std::string>& list) {
    const std::string entry = method.empty() ? std::string(stage) : fmt::format("{} on {}", stage, method);
    if (std::ranges::count(list, entry) == 0) list.push_back(entry);
  };
  if (status == Row::Status::skip) {
    run.not_tested(stage, method, text);
    add_once(skipped_);
  } else if (status == Row::Status::fail) {
    add_once(failures_);
    // The links are the hosts' fault, whichever method carried the messages.
    if (!method.empty() && stage != "links") verdicts.fail(method);
  } else {
    ++passes_;
  }
  callbacks.on_row({stage, method, status, text});
}

void Qualification::fail_and_record(const std::string& method, const std::string& text) {
  run.failure(stage, method, text);
  fail(method, text);
}

void Qualification::add_outcome(const std::string& method, const Outcome& outcome, const std::string& text) {
  if (outcome.kind == Outcome::Kind::finished) return pass(method, text);
  if (outcome.kind == Outcome::Kind::unavailable) return skip(method, outcome.cause);
  interrupted |= outcome.kind == Outcome::Kind::interrupted;
  if (!interrupted) fail_and_record(method, outcome.cause);
}

void Qualification::drop_hosts(const std::vector<std::string>& names) {
  if (names.empty()) return;
  settings.job.ranks = settings.job.cluster.drop_hosts(names, settings.job.ranks);
  const std::string reason = "the later stages run without " + join(names, ", ");
  run.not_tested("hosts", "", reason);
  callbacks.on_row({"hosts", "", Row::Status::skip, reason});
}

Verdict Qualification::conclude(const std::function<bool()>& meets_expectations) {
  if (!is_interrupted() && !meets_expectations()) failures_.emplace_back("expectations");
  if (failures_.empty() && passes_ == 0) failures_.emplace_back("nothing could be tested");
  Verdict verdict{.interrupted = is_interrupted()};
  verdict.passed = failures_.empty() && !verdict.interrupted;

  std::vector<std::string>& lines = verdict.lines;
  if (!skipped_.empty()) lines.push_back("Not tested: " + join(skipped_, ", "));
  if (!verdict.interrupted) std::ranges::copy(verdicts.lines(!verdict.passed), std::back_inserter(lines));
  if (!rejected_hosts.empty())
    lines.push_back("Rejected hosts: " + join({rejected_hosts.begin(), rejected_hosts.end()}, ", "));
  if (verdict.interrupted) {
    lines.emplace_back("INTERRUPTED: the results are incomplete");
  } else if (!verdict.passed) {
    lines.push_back("FAIL: " + join(failures_, ", "));
  }
  return verdict;
}

}  // namespace lockstep::qualify
