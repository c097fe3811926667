#pragma once

#include <cstdint>

#include "mpi_api.hpp"
#include "support.hpp"

namespace lockstep::plugins::mpi {

/// Over TCP, MPICH 4.0 can report success for a blocking collective that a dead rank never joined. There a
/// small sum follows each, in which every rank must have a part.
class ParticipationCheck {
 public:
  /// Collective.
  explicit ParticipationCheck(MPI_Comm comm);
  /// Collective, after a blocking call that succeeded.
  lockstep_status confirm(const lockstep_group& group, const lockstep_call& call, lockstep_error* error);

 private:
  /// Null where there is no need.
  MPI_Comm comm_ = MPI_COMM_NULL;
  std::uint64_t calls_ = 0;
};

}  // namespace lockstep::plugins::mpi
