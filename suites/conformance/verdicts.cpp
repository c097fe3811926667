#include "suites/conformance/verdicts.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lib/text.hpp"

namespace lockstep::conformance {

void Verdicts::note(const std::string& method, Grade grade) {
  const auto [entry, is_new] = grades_.emplace(method, grade);
  if (is_new) methods_.push_back(method);
  entry->second = std::max(entry->second, grade);
}

void Verdicts::add(const CheckResult& result, bool strict) {
  for (const Cause& cause : result.causes) {
    if (cause.known) (cause.is_allowed() ? allowed_ : not_allowed_).insert(cause.known->id);
  }
  if (!result.passed(strict)) return fail(result.method);
  little_[result.method] = result.little_tried();
  note(result.method, !result.causes.empty() ? Grade::allowed
                      : result.crossed       ? Grade::right
                                             : Grade::no_data);
}

void Verdicts::fail(const std::string& method) { note(method, Grade::failed); }

std::vector<std::string> Verdicts::methods_with(Grade grade) const {
  std::vector<std::string> found = methods_;
  std::erase_if(found, [&](const std::string& method) { return grades_.at(method) != grade; });
  return found;
}

std::vector<std::string> Verdicts::lines(bool run_failed) const {
  std::vector<std::string> lines;
  std::map<std::string, std::vector<std::string>> by_little;
  for (const std::string& method : methods_with(Grade::no_data))
    by_little[little_.at(method)].push_back(method);
  for (const auto& [little, methods] : by_little)
    lines.push_back(fmt::format("{}: {}; no data crossed between ranks", little, join(methods, ", ")));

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
