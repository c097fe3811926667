#include "suites/conformance/judge/check_records.hpp"

#include "suites/conformance/cases/layout.hpp"

namespace lockstep::conformance {

CheckRecords::Row& CheckRecords::row(const Case& c) {
  return rows_[{c.ranks, c.collective, dtype_text(c), op_text(c)}];
}

CheckRecords::Row& CheckRecords::add_calls(const Case& c) {
  Row& tried = row(c);
  tried.calls += c.calls;
  tried.crossed = tried.crossed || crosses_ranks(c);
  return tried;
}

CheckRecords::Status CheckRecords::status_of(const Cause& cause) {
  if (cause.is_allowed()) return {"known", 2};
  if (cause.known) return {"fail", 3};
  return cause.symptom == Symptom::hang ? Status{"timeout", 4} : Status{"fail", 5};
}

void CheckRecords::skip(const Case& c, const std::string& reason) {
  Row& one = row(c);
  if (one.status.severity == skipped.severity && one.texts.empty()) one.texts = {{"detail", reason}};
}

void CheckRecords::pass(const Case& c) {
  Row& one = add_calls(c);
  if (one.status.severity >= passed.severity) return;
  one.status = passed;
  one.texts.clear();
}

void CheckRecords::fail(const Failure& failure, const Cause& cause, const std::string& repeat) {
  Row& failed = add_calls(failure.c);
  ++failed.failures;
  const Status status = status_of(cause);
  const bool is_smaller = status.severity == failed.status.severity && failure.c.count < failed.count;
  if (status.severity <= failed.status.severity && !is_smaller) return;
  failed.status = status;
  failed.count = failure.c.count;
  failed.rank = failure.finding.rank;
  failed.texts = {{"cause", cause.title()}, {"detail", failure.finding.text()}, {"repeat", repeat}};
  if (!failure.finding.host.empty()) failed.texts.emplace_back("host", failure.finding.host);
  if (cause.known) failed.texts.emplace_back("known_bug", cause.known->id);
}

void CheckRecords::flush(const std::string& method, const std::string& setting, const RecordSink& sink) {
  for (const auto& [key, one] : rows_) {
    const auto& [ranks, collective, dtype, op] = key;
    Record record("check");
    record.set("method", method).set("collective", name_of(collective)).set("dtype", dtype).set("op", op);
    record.set("ranks", ranks).set("status", one.status.name).set("calls", one.calls);
    if (one.calls > 0) record.set("crossed", one.crossed);
    if (one.failures > 0) record.set("failures", one.failures).set("count", one.count);
    if (one.rank >= 0) record.set("rank", one.rank);
    for (const auto& [name, text] : one.texts) record.set(name, text);
    if (!setting.empty()) record.set("setting", setting);
    sink(record);
  }
  rows_.clear();
}

}  // namespace lockstep::conformance
