#include "participation_check.hpp"

#include <cstdlib>

#include "library.hpp"
#include "session.hpp"

namespace lockstep::plugins::mpi {

ParticipationCheck::ParticipationCheck(MPI_Comm comm) {
  if (!library_is_at_least("MPICH", 0, 0) || library_is_at_least("MPICH", 4, 1)) return;
  int may_use_tcp = spans_hosts() || std::getenv("UCX_TLS") != nullptr ? 1 : 0;
  PMPI_Allreduce(MPI_IN_PLACE, &may_use_tcp, 1, MPI_INT, MPI_MAX, comm);
  if (may_use_tcp != 0) comm_ = comm;
}

lockstep_status ParticipationCheck::confirm(const lockstep_group& group, const lockstep_call& call,
                                            lockstep_error* error) {
  if (comm_ == MPI_COMM_NULL || call.unrepaired != 0 || call.collective == LOCKSTEP_SEND_RECEIVE)
    return LOCKSTEP_OK;
  // What MPICH adds in a dead rank's place may be another rank's part, or that of an earlier call.
  const std::uint64_t unit = ++calls_ * 0x9e3779b97f4a7c15 | 1;
  const auto square = [](std::uint64_t number) { return number * number; };
  std::uint64_t total = unit * square(group.rank + 1) * (group.rank + 1);
  const int code = PMPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_UINT64_T, MPI_SUM, comm_);
  // The first n cubes add up to the square of the sum of 1 to n.
  if (code != MPI_SUCCESS || total == unit * square(std::uint64_t(group.size) * (group.size + 1) / 2))
    return check(code, error);
  return report(error, LOCKSTEP_PEER_LOST,
                "MPICH reported success, but a rank took no part; it may have died");
}

}  // namespace lockstep::plugins::mpi
