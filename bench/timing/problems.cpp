#include "bench/timing/problems.hpp"

#include <fmt/core.h>

namespace lockstep::bench {
namespace {

std::string located_cause(const Outcome& outcome) {
  const std::string position = outcome.rank < 0 ? "" : outcome.positions.at(outcome.rank);
  const bool says_so = outcome.cause.find(position) != std::string::npos;
  return says_so ? outcome.cause : fmt::format("{} (at: {})", outcome.cause, position);
}

}  // namespace

Problems problems_of(const MethodResult& method, const std::vector<std::string>& labels) {
  Problems problems;
  std::string first_wrong;
  int voided = 0;
  for (std::size_t index = 0; index < labels.size(); ++index) {
    const Series& series = method.cases[index];
    if (!series.unsupported.empty()) problems.left_out.insert(series.unsupported);
    if (series.wrong.count > 0 && voided++ == 0)
      first_wrong = fmt::format("{} ({})", labels[index], series.wrong.first);
  }
  if (voided > 0) {
    problems.failures.push_back(fmt::format("wrong results void {} of {} figures; the first is {}", voided,
                                            labels.size(), first_wrong));
  }
  // An interrupt is no fault of the method's.
  if (method.outcome.kind != Outcome::Kind::finished && method.outcome.kind != Outcome::Kind::interrupted)
    problems.failures.push_back(located_cause(method.outcome));
  return problems;
}

}  // namespace lockstep::bench
