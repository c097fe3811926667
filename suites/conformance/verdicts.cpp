#include "suites/conformance/verdicts.hpp"

#include <algorithm>
#include <map>

#include "bench/timing/no_data.hpp"
#include "lib/text.hpp"

namespace lockstep::conformance {

Verdicts::Entry& Verdicts::entry_of(const std::string& method) {
  const auto found = std::ranges::find(entries_, method, &Entry::method);
  return found != entries_.end() ? *found : entries_.emplace_back(Entry{method});
}

void Verdicts::add(const CheckResult& result, bool strict) {
  for (const Cause& cause : result.causes) {
    if (cause.known) (cause.is_allowed() ? allowed_ : not_allowed_).insert(cause.known->id);
  }
  if (!result.passed(strict)) return fail(result.method);
  Entry& entry = entry_of(result.method);
  if (result.crossed) entry.grade = std::max(entry.grade, Grade::right);
  if (!result.causes.empty()) entry.grade = std::max(entry.grade, Grade::allowed);
  entry.no_data_heading = bench::no_data_heading(result.ranks);
}

std::vector<std::string> Verdicts::methods_with(Grade grade) const {
  std::vector<std::string> found;
  for (const Entry& entry : entries_) {
    if (entry.grade == grade) found.push_back(entry.method);
  }
  return found;
}

std::vector<std::string> Verdicts::lines(bool run_failed) const {
  std::vector<std::string> lines;
  std::map<std::string, std::vector<std::string>> by_heading;
  for (const Entry& entry : entries_) {
    if (entry.grade == Grade::no_data) by_heading[entry.no_data_heading].push_back(entry.method);
  }
  for (const auto& [heading, methods] : by_heading)
    lines.push_back(bench::no_data_line(heading, join(methods, ", ")));

  const std::string right = join(methods_with(Grade::right), ", ");
  const std::string allowed = join(methods_with(Grade::allowed), ", ");
  if (!right.empty()) lines.push_back((run_failed || !allowed.empty() ? "Right: " : "PASS: ") + right);
  if (!allowed.empty()) {
    lines.push_back("WRONG BUT ALLOWED: " + allowed);
    lines.push_back("  The known bugs that were allowed: " + join({allowed_.begin(), allowed_.end()}, ", "));
  }
  if (!not_allowed_.empty()) {
    lines.push_back(
        "If your jobs avoid the calls that the known bugs touch, add `--allow known`, or name them:");
    lines.push_back("  --allow " + join({not_allowed_.begin(), not_allowed_.end()}, ","));
  }
  return lines;
}

}  // namespace lockstep::conformance
