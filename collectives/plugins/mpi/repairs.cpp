#include "repairs.hpp"

#include <algorithm>
#include <climits>

#include "library.hpp"
#include "types.hpp"

namespace lockstep::plugins::mpi {
namespace {

bool is_open_mpi() {
  static const bool is = library_is_at_least("Open MPI", 0, 0);
  return is;
}

bool is_mpich() {
  static const bool is = library_is_at_least("MPICH", 0, 0);
  return is;
}

/// openmpi_saturating_sum, and mpich_unsigned_order.
bool needs_own_op(const lockstep_call& call) {
  if (call.unrepaired != 0) return false;
  if (call.op == LOCKSTEP_SUM) return !is_float(call) && call.element_size <= 2 && is_open_mpi();
  const bool is_unsigned = call.type == LOCKSTEP_UINT8 || call.type == LOCKSTEP_UINT16 ||
                           call.type == LOCKSTEP_UINT32 || call.type == LOCKSTEP_UINT64;
  return (call.op == LOCKSTEP_MIN || call.op == LOCKSTEP_MAX) && is_unsigned && is_mpich();
}

/// T is unsigned, which also gives a signed sum the right bits.
template <class T, int op>
void combine(void* in, void* in_and_out, int* count, MPI_Datatype* /*type*/) {
  const T* terms = static_cast<const T*>(in);
  T* totals = static_cast<T*>(in_and_out);
  std::transform(terms, terms + *count, totals, totals, [](T term, T total) {
    if constexpr (op == LOCKSTEP_SUM) return static_cast<T>(term + total);
    return op == LOCKSTEP_MIN ? std::min(term, total) : std::max(term, total);
  });
}

template <class T, int op>
MPI_Op own_op() {
  static const MPI_Op made = [] {
    MPI_Op handle = MPI_OP_NULL;
    MPI_Op_create(combine<T, op>, /*commute=*/1, &handle);
    return handle;
  }();
  return made;
}

template <int op>
MPI_Op own_op_of_width(std::size_t bytes) {
  if (bytes == 1) return own_op<std::uint8_t, op>();
  if (bytes == 2) return own_op<std::uint16_t, op>();
  return bytes == 4 ? own_op<std::uint32_t, op>() : own_op<std::uint64_t, op>();
}

}  // namespace

MPI_Op sound_op_of(const lockstep_call& call) {
  if (!needs_own_op(call)) return op_of(call);
  if (call.op == LOCKSTEP_SUM) return own_op_of_width<LOCKSTEP_SUM>(call.element_size);
  return call.op == LOCKSTEP_MIN ? own_op_of_width<LOCKSTEP_MIN>(call.element_size)
                                 : own_op_of_width<LOCKSTEP_MAX>(call.element_size);
}

const char* repair_objection(const lockstep_group& group, const lockstep_call& call) {
  if (!needs_own_op(call)) return nullptr;
  const std::size_t blocks = call.collective == LOCKSTEP_REDUCE_SCATTER ? group.size : 1;
  if (call.memory == LOCKSTEP_HOST_MEMORY && call.count <= INT_MAX / blocks) return nullptr;
  return "this MPI gets that op wrong for that type, and the way round it takes at most 2147483647 elements, "
         "in host memory; use a signed type of 32 or 64 bits";
}

// mpich_reduce_in_place. The size from which it strikes is a setting of MPICH's.
bool must_reduce_from_copy(const lockstep_call& call) {
  return call.unrepaired == 0 && call.root != 0 && call.count > 0 && call.in == call.out && is_mpich();
}

}  // namespace lockstep::plugins::mpi
