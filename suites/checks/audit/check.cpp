#include "suites/checks/audit/check.hpp"

#include <fmt/core.h>

namespace lockstep::audit {

Verdict Findings::or_else(Status status, std::string message) const {
  const std::optional<Finding>& found = failure_ ? failure_ : missing_;
  if (!found) return {.status = status, .message = std::move(message)};
  return {.status = failure_ ? Status::fail : Status::inconclusive,
          .message = found->message,
          .cause = found->cause,
          .step = found->step,
          .rank = found->rank,
          .tensor = found->tensor};
}

std::string counted(std::int64_t count, std::string_view noun) {
  if (count == 1) return fmt::format("1 {}", noun);
  return fmt::format("{} {}{}", count, noun, noun.ends_with('s') ? "es" : "s");
}

}  // namespace lockstep::audit
