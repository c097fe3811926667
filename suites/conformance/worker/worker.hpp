// What each rank of a check runs. It takes batches of cases from the checker's own store and answers through
// report(), so neither questions nor verdicts pass through the library under test.
#pragma once

#include "collectives/communicator/access.hpp"
#include "lib/deadline.hpp"
#include "lib/results/record.hpp"

namespace lockstep::conformance {

inline constexpr std::string_view worker_name = "check";

/// Start-up gets at least this long, however short the timeout for a call.
inline constexpr Seconds start_up_timeout{30};

/// The key of a batch: one case on each line. An empty batch is the last.
std::string batch_key(std::int64_t number);

void check_worker(const Record& task);
/// With another engine in front of the method's own. Only the tests have one.
void check_wrapped_engine(const Record& task, const detail::Access::Wrapper& wrapper);

}  // namespace lockstep::conformance
