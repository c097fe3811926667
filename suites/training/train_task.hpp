// What workers tell the launcher's Ledger, besides records that go on to the results.
#pragma once

#include <lockstep/communicator.hpp>

#include "lib/function_ref.hpp"
#include "lib/results/record.hpp"

namespace lockstep {

/// From rank 0, before a generation's first step. It may also have the fields of a `reset` record.
inline constexpr std::string_view start_kind = "training_start";
/// From the worker that saves a job that cannot go on: `generation` and `step`.
inline constexpr std::string_view halt_kind = "training_halt";
/// `message`, and the ErrorCode as `code`.
inline constexpr std::string_view lasting_failure_kind = "training_failure";

/// `steps` are those that the state holds.
Record start_record(const Communicator& comm, std::int64_t generation, std::int64_t steps);

/// Runs the work. If it throws what no reset or restart would mend, tells the launcher before throwing on.
void report_lasting_failure(FunctionRef<void()> work);

}  // namespace lockstep
