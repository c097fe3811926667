#include "suites/conformance/judge/tally.hpp"

#include "suites/conformance/cases/layout.hpp"

namespace lockstep::conformance {

Tally::Row& Tally::row(const Case& c) { return rows_[{c.ranks, c.collective, dtype_text(c), op_text(c)}]; }

Tally::Row& Tally::count(const Case& c) {
  Row& tried = row(c);
  tried.calls += c.calls;
  tried.crossed = tried.crossed || crosses_ranks(c);
  return tried;
}

void Tally::skip(const Case& c, const std::string& reason) {
  Row& skipped = row(c);
  if (skipped.status == Status::skip && skipped.texts.empty()) skipped.texts = {{"detail", reason}};
}

void Tally::pass(const Case& c) {
  Row& passed = count(c);
  if (passed.status != Status::skip) return;
  passed.status = Status::pass;
  passed.texts.clear();
}

void Tally::fail(const Failure& failure, const Cause& cause, const std::string& repeat) {
  Row& failed = count(failure.c);
  ++failed.failures;
  const Status status = cause.is_allowed()               ? Status::allowed
                        : cause.known                    ? Status::known_bug
                        : cause.symptom == Symptom::hang ? Status::timeout
                                                         : Status::fail;
  if (status < failed.status || (status == failed.status && failure.c.count >= failed.count)) return;
  failed.status = status;
  failed.count = failure.c.count;
  failed.rank = failure.finding.rank;
  failed.texts = {{"cause", cause.title()}, {"detail", failure.finding.text()}, {"repeat", repeat}};
  if (!failure.finding.host.empty()) failed.texts.emplace_back("host", failure.finding.host);
  if (cause.known) failed.texts.emplace_back("known_bug", cause.known->id);
}

void Tally::flush(const RecordSink& sink) {
  constexpr std::array<std::string_view, 6> statuses{"skip", "pass", "known", "fail", "timeout", "fail"};
  for (const auto& [key, one] : rows_) {
    const auto& [ranks, collective, dtype, op] = key;
    Record record("check");
    record.set("method", method_).set("collective", name_of(collective)).set("dtype", dtype).set("op", op);
    record.set("ranks", ranks)
        .set("status", statuses.at(static_cast<std::size_t>(one.status)))
        .set("calls", one.calls);
    if (one.calls > 0) record.set("crossed", one.crossed);
    if (one.failures > 0) record.set("failures", one.failures).set("count", one.count);
    if (one.rank >= 0) record.set("rank", one.rank);
    for (const auto& [name, text] : one.texts) record.set(name, text);
    sink(record);
  }
  rows_.clear();
}

}  // namespace lockstep::conformance
