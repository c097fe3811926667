#include "suites/conformance/worker/finding.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace lockstep::conformance {
namespace {

struct Wording {
  std::string_view name;
  std::string_view meaning;
};

constexpr std::array<Wording, all_symptoms.size()> wordings{{
    {"unwritten", "output is left unwritten"},
    {"saturated", "sums saturate instead of wrapping"},
    {"signedness", "signed and unsigned are confused"},
    {"flushed", "subnormals are flushed to zero"},
    {"stale", "data comes from another call"},
    {"lost_store", "a float16 result is not stored"},
    {"overtaken", "the next call's partial results overwrite this one's"},
    {"share_missing", "a rank's share is missing"},
    {"share_doubled", "a rank's share is doubled"},
    {"wrong_op", "another op is applied"},
    {"misdivided", "an average is divided wrongly"},
    {"precision_lost", "precision is lost"},
    {"shifted", "data is shifted"},
    {"bit_flipped", "a bit is flipped"},
    {"wrong_value", "values are wrong"},
    {"guard_overwritten", "memory beside a buffer is overwritten"},
    {"input_changed", "an input is changed"},
    {"ranks_disagree", "ranks end with different bits"},
    {"not_repeatable", "the same call gives different bits"},
    {"left_barrier_early", "a barrier lets a rank leave early"},
    {"mismatch_missed", "mismatched calls give no error"},
    {"error", "a valid call gives an error"},
    {"crash", "a rank crashes"},
    {"hang", "a call hangs"},
    {"no_start", "the ranks do not start as one group"},
}};

}  // namespace

std::string_view name_of(Symptom symptom) { return wordings.at(static_cast<std::size_t>(symptom)).name; }
std::string_view meaning_of(Symptom symptom) {
  return wordings.at(static_cast<std::size_t>(symptom)).meaning;
}

bool Finding::fits(Symptom symptom) const { return std::ranges::count(symptoms, symptom) > 0; }

bool Finding::is_accounted_for() const {
  return fits(Symptom::saturated) || fits(Symptom::signedness) || fits(Symptom::lost_store) ||
         fits(Symptom::overtaken);
}

std::string Finding::text() const {
  std::string line = rank < 0 ? "" : fmt::format("rank {}{}{}: ", rank, host.empty() ? "" : " on ", host);
  if (wrong == 0) return line + detail;
  if (call > 0) line += fmt::format("in call {}, ", call + 1);
  if (wrong > 1) line += fmt::format("{} wrong in elements {} to {}; ", wrong, first, last);
  line += fmt::format("element {} is {}, expected {}", first, actual, expected);
  return detail.empty() ? line : line + "; " + detail;
}

Record Finding::record() const {
  std::vector<std::string> names;
  for (const Symptom symptom : symptoms) names.emplace_back(name_of(symptom));
  Record record("finding");
  record.set("symptoms", names).set("rank", rank).set("host", host).set("detail", detail);
  if (wrong == 0) return record;
  record.set("call", call).set("wrong", wrong).set("first", first).set("last", last);
  return record.set("expected", expected).set("actual", actual);
}

Finding Finding::from(const Record& record) {
  Finding finding{{}, static_cast<int>(record.integer("rank")), record.text("host"), record.text("detail")};
  for (const std::string& name : record.texts("symptoms")) {
    finding.symptoms.push_back(parse_name("symptom", name, all_symptoms));
  }
  if (!record.has("wrong")) return finding;
  finding.call = static_cast<int>(record.integer("call"));
  finding.wrong = record.integer("wrong");
  finding.first = record.integer("first");
  finding.last = record.integer("last");
  finding.expected = record.text("expected");
  finding.actual = record.text("actual");
  return finding;
}

Record Testimony::record() const {
  Record record;
  std::vector<Record> found;
  std::vector<Record> noted;
  for (const Finding& finding : findings) found.push_back(finding.record());
  for (const Note& note : notes)
    noted.push_back(Record().set("topic", note.topic).set("example", note.example));
  if (!found.empty()) record.set("findings", found);
  if (!noted.empty()) record.set("notes", noted);
  if (!skipped.empty()) record.set("skipped", skipped);
  if (!moments.empty()) record.set("moments", moments);
  if (digest != 0) record.set("digest", digest);
  return record;
}

Testimony Testimony::from(const Record& record) {
  const auto list = [&](std::string_view key) {
    return record.has(key) ? record.objects(key) : std::vector<Record>{};
  };
  Testimony testimony;
  for (const Record& finding : list("findings")) testimony.findings.push_back(Finding::from(finding));
  for (const Record& note : list("notes"))
    testimony.notes.push_back({note.text("topic"), note.text("example")});
  if (record.has("skipped")) testimony.skipped = record.text("skipped");
  if (record.has("moments")) testimony.moments = record.integers("moments");
  if (record.has("digest")) testimony.digest = static_cast<std::uint64_t>(record.integer("digest"));
  return testimony;
}

}  // namespace lockstep::conformance
