#include "types.hpp"

#include <dlfcn.h>

#include <array>
#include <mutex>

#include "library.hpp"

namespace lockstep::plugins::mpi {
namespace {

struct Name {
  const char* text;
  MPI_Datatype datatype;
};

static_assert(sizeof(long) == 8);

#define LOCKSTEP_NAME(datatype) \
  Name { #datatype, datatype }

/// A row for each of our types. The fixed-width name comes first, and is the one that programs get.
std::array<std::array<Name, 3>, LOCKSTEP_FLOAT8_E5M2 + 1> names = {{
    {LOCKSTEP_NAME(MPI_INT8_T), LOCKSTEP_NAME(MPI_SIGNED_CHAR)},
    {LOCKSTEP_NAME(MPI_UINT8_T), LOCKSTEP_NAME(MPI_UNSIGNED_CHAR)},
    {LOCKSTEP_NAME(MPI_INT16_T), LOCKSTEP_NAME(MPI_SHORT)},
    {LOCKSTEP_NAME(MPI_UINT16_T), LOCKSTEP_NAME(MPI_UNSIGNED_SHORT)},
    {LOCKSTEP_NAME(MPI_INT32_T), LOCKSTEP_NAME(MPI_INT)},
    {LOCKSTEP_NAME(MPI_UINT32_T), LOCKSTEP_NAME(MPI_UNSIGNED)},
    {LOCKSTEP_NAME(MPI_INT64_T), LOCKSTEP_NAME(MPI_LONG), LOCKSTEP_NAME(MPI_LONG_LONG)},
    {LOCKSTEP_NAME(MPI_UINT64_T), LOCKSTEP_NAME(MPI_UNSIGNED_LONG), LOCKSTEP_NAME(MPI_UNSIGNED_LONG_LONG)},
    {},
    {},
    {LOCKSTEP_NAME(MPI_FLOAT)},
    {LOCKSTEP_NAME(MPI_DOUBLE)},
}};

const Name* find(std::size_t type, std::size_t index) {
  const bool exists = type < names.size() && index < names[type].size() && names[type][index].text != nullptr;
  return exists ? &names[type][index] : nullptr;
}

#if defined(OPEN_MPI)
void add_extensions() {
  // Open MPI 5 always has the symbol, but gives it no size if its compiler had no such type.
  auto* half = static_cast<MPI_Datatype>(dlsym(RTLD_DEFAULT, "ompi_mpi_short_float"));
  int bytes = 0;
  if (half != nullptr && PMPI_Type_size(half, &bytes) == MPI_SUCCESS && bytes == 2) {
    names[LOCKSTEP_FLOAT16][0] = {"MPIX_C_FLOAT16", half};
  }
}
#elif defined(MPICH_VERSION)
void add_extensions() {
  // These cannot be asked for safely: MPICH 4.0 defines MPIX_C_FLOAT16, and aborts on any use of it.
  if (!library_is_at_least("Intel MPI", 2021, 17)) return;
  names[LOCKSTEP_FLOAT16][0] = {"MPIX_C_FLOAT16", 0x4c000246};
  names[LOCKSTEP_BFLOAT16][0] = {"MPIX_C_BF16", 0x4c000247};
}
#else
void add_extensions() {}
#endif

}  // namespace

void find_extension_types() {
  static std::once_flag once;
  std::call_once(once, add_extensions);
}

const char* type_name(std::int32_t type, std::int32_t index) {
  const Name* name = find(type, index);
  return name != nullptr ? name->text : nullptr;
}

MPI_Datatype datatype_of(const lockstep_call& call) {
  if (const Name* name = find(call.type, call.type_name)) return name->datatype;
  if (call.op != LOCKSTEP_NO_OP || call.element_size > 2) return MPI_DATATYPE_NULL;
  return call.element_size == 2 ? MPI_UINT16_T : MPI_UINT8_T;
}

MPI_Op op_of(const lockstep_call& call) {
  static const std::array ops = {MPI_SUM,     MPI_PROD, MPI_MIN, MPI_MAX,
                                 MPI_OP_NULL, MPI_BAND, MPI_BOR, MPI_BXOR};
  return static_cast<std::size_t>(call.op) < ops.size() ? ops[call.op] : MPI_OP_NULL;
}

}  // namespace lockstep::plugins::mpi
