#include "suites/audit/check.hpp"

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

}  // namespace lockstep::audit
