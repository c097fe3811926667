// Ways round the bugs in docs/reference/vendor-bugs.md. None applies to a call that is marked as unrepaired.
#pragma once

#include <cstdint>

#include "mpi_api.hpp"
#include "support.hpp"

namespace lockstep::plugins::mpi {

/// An op of our own where the library's is wrong for the call's type, and otherwise the library's.
MPI_Op sound_op_of(const lockstep_call& call);
/// Why a call that needs an op of our own cannot have it, or null.
const char* repair_objection(const lockstep_group& group, const lockstep_call& call);
/// Whether the root of a blocking reduce must copy its input, because MPI_IN_PLACE would crash.
bool must_reduce_from_copy(const lockstep_call& call);

}  // namespace lockstep::plugins::mpi
