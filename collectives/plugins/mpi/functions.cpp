#include "functions.hpp"

#include <dlfcn.h>

#include <optional>

namespace lockstep::plugins::mpi {
namespace {

template <class Function>
bool look_up(Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name));
  return function != nullptr;
}

template <class... Arguments>
bool look_up(Forms<Arguments...>& forms, const char* blocking, const char* immediate) {
  return look_up(forms.blocking, blocking) && look_up(forms.immediate, immediate);
}

/// By name, because the library that is loaded may be older or newer than the header.
std::optional<LargeFunctions> look_up_large() {
  LargeFunctions all{};
  const bool found =
      look_up(all.all_reduce, "MPI_Allreduce_c", "MPI_Iallreduce_c") &&
      look_up(all.reduce, "MPI_Reduce_c", "MPI_Ireduce_c") &&
      look_up(all.reduce_scatter, "MPI_Reduce_scatter_block_c", "MPI_Ireduce_scatter_block_c") &&
      look_up(all.broadcast, "MPI_Bcast_c", "MPI_Ibcast_c") &&
      look_up(all.all_gather, "MPI_Allgather_c", "MPI_Iallgather_c") &&
      look_up(all.all_to_all, "MPI_Alltoall_c", "MPI_Ialltoall_c") &&
      look_up(all.gather, "MPI_Gather_c", "MPI_Igather_c") &&
      look_up(all.scatter, "MPI_Scatter_c", "MPI_Iscatter_c") &&
      look_up(all.all_gather_v, "MPI_Allgatherv_c", "MPI_Iallgatherv_c") &&
      look_up(all.all_to_all_v, "MPI_Alltoallv_c", "MPI_Ialltoallv_c") &&
      look_up(all.send, "MPI_Send_c", "MPI_Isend_c") && look_up(all.receive, "MPI_Recv_c") &&
      look_up(all.start_receive, "MPI_Irecv_c") && look_up(all.send_receive, "MPI_Sendrecv_c");
  return found ? std::optional(all) : std::nullopt;
}

}  // namespace

const IntFunctions int_functions = {
    .all_reduce = {MPI_Allreduce, MPI_Iallreduce},
    .reduce = {MPI_Reduce, MPI_Ireduce},
    .reduce_scatter = {MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block},
    .broadcast = {MPI_Bcast, MPI_Ibcast},
    .all_gather = {MPI_Allgather, MPI_Iallgather},
    .all_to_all = {MPI_Alltoall, MPI_Ialltoall},
    .gather = {MPI_Gather, MPI_Igather},
    .scatter = {MPI_Scatter, MPI_Iscatter},
    .all_gather_v = {MPI_Allgatherv, MPI_Iallgatherv},
    .all_to_all_v = {MPI_Alltoallv, MPI_Ialltoallv},
    .send = {MPI_Send, MPI_Isend},
    .receive = MPI_Recv,
    .start_receive = MPI_Irecv,
    .send_receive = MPI_Sendrecv,
};

const LargeFunctions* large_functions() {
  static const std::optional<LargeFunctions> found = look_up_large();
  return found ? &*found : nullptr;
}

}  // namespace lockstep::plugins::mpi
