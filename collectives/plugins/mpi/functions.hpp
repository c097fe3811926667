// MPI's collectives in their four forms: blocking or not, with int counts or the large ones of MPI 4.
#pragma once

#include "mpi_api.hpp"

namespace lockstep::plugins::mpi {

template <class... Arguments>
struct Forms {
  int (*blocking)(Arguments...);
  int (*immediate)(Arguments..., MPI_Request*);

  /// Blocks unless it is given a request.
  int operator()(MPI_Request* request, Arguments... arguments) const {
    return request == nullptr ? blocking(arguments...) : immediate(arguments..., request);
  }
};

template <class CountType, class OffsetType>
struct Functions {
  using Count = CountType;
  using Offset = OffsetType;
  using In = const void*;
  using Out = void*;
  using Type = MPI_Datatype;

  Forms<In, Out, Count, Type, MPI_Op, MPI_Comm> all_reduce;
  Forms<In, Out, Count, Type, MPI_Op, int, MPI_Comm> reduce;
  Forms<In, Out, Count, Type, MPI_Op, MPI_Comm> reduce_scatter;
  Forms<Out, Count, Type, int, MPI_Comm> broadcast;
  Forms<In, Count, Type, Out, Count, Type, MPI_Comm> all_gather;
  Forms<In, Count, Type, Out, Count, Type, MPI_Comm> all_to_all;
  Forms<In, Count, Type, Out, Count, Type, int, MPI_Comm> gather;
  Forms<In, Count, Type, Out, Count, Type, int, MPI_Comm> scatter;
  Forms<In, Count, Type, Out, const Count*, const Offset*, Type, MPI_Comm> all_gather_v;
  Forms<In, const Count*, const Offset*, Type, Out, const Count*, const Offset*, Type, MPI_Comm> all_to_all_v;
  Forms<In, Count, Type, int, int, MPI_Comm> send;
  int (*receive)(Out, Count, Type, int, int, MPI_Comm, MPI_Status*);
  int (*start_receive)(Out, Count, Type, int, int, MPI_Comm, MPI_Request*);
  int (*send_receive)(In, Count, Type, int, int, Out, Count, Type, int, int, MPI_Comm, MPI_Status*);
};

using IntFunctions = Functions<int, int>;
using LargeFunctions = Functions<MPI_Count, MPI_Aint>;

extern const IntFunctions int_functions;
/// Null if the loaded library has none.
const LargeFunctions* large_functions();

}  // namespace lockstep::plugins::mpi
