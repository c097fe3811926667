// MPI's names for our types and ops.
#pragma once

#include "mpi_api.hpp"
#include "support.hpp"

namespace lockstep::plugins::mpi {

/// Adds the narrow floats that the loaded library has beyond the standard. MPI must be running.
void find_extension_types();

/// Null past the last.
const char* type_name(std::int32_t type, std::int32_t index);
/// A type that MPI lacks travels as an unsigned integer of its width.
MPI_Datatype datatype_of(const lockstep_call& call);
/// MPI_OP_NULL for one that MPI lacks.
MPI_Op op_of(const lockstep_call& call);

}  // namespace lockstep::plugins::mpi
