// NCCL's functions, each from the version in which it came.

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <random>
#include <set>
#include <utility>

#include "tests/double/cuda/devices.hpp"
#include "tests/double/cuda/memory.hpp"
#include "tests/double/double.hpp"
#include "tests/double/nccl/comm.hpp"
#include "tests/double/nccl/log.hpp"
#include "tests/double/script.hpp"
#include "tests/double/table.hpp"

namespace lockstep::doubles::functions {
namespace {

using CallGuard = Comm::CallGuard;
using Kind = Operation::Kind;
constexpr auto at_any_time = CallGuard::When::at_any_time;

/// The thread's open group. It is inside a call on the communicator until the group ends.
struct OpenGroup {
  int depth = 0;
  std::optional<CallGuard> guard;
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Operation> calls;
  ncclResult_t error = ncclSuccess;
};
thread_local OpenGroup open_group;

ncclResult_t group_start() {
  ++open_group.depth;
  return ncclSuccess;
}

ncclResult_t group_end() {
  OpenGroup& group = open_group;
  require(group.depth > 0, "ncclGroupEnd needs an ncclGroupStart");
  if (--group.depth > 0 || !group.guard) return ncclSuccess;
  ncclResult_t result = std::exchange(group.error, ncclSuccess);
  if (group.calls.size() > 1) (*group.guard)->note("group of " + std::to_string(group.calls.size()));
  if (result == ncclSuccess) result = (*group.guard)->launch(group.calls, Stream::of(group.stream));
  group.calls.clear();
  group.guard.reset();
  return result;
}

ncclResult_t add(const char* function, Operation call, ncclComm_t comm, cudaStream_t stream) {
  group_start();
  OpenGroup& group = open_group;
  if (!group.guard) {
    group.guard.emplace(group.comm = comm, function);
    group.stream = stream;
  }
  const CallGuard& guard = *group.guard;
  require(comm == group.comm && stream == group.stream,
          "the double's groups have one communicator and one stream");
  require(call.root >= 0 && call.root < guard->rank_info.size, "a root or a peer must be a rank");
  const bool is_float8 = call.type >= 10;
  require(!is_float8 || simulated_version() >= 22400, "8-bit floats came with 2.24");
  require(!is_float8 || !call.reduces() || capability() >= 90, "8-bit floats are reduced from sm_90 on");
  if (call.op >= ncclNumOps) {
    require(guard->scales.contains(call.op), "an op must be built in, or made for the communicator");
    call.scale = guard->scales[std::exchange(call.op, ncclSum)];
  }
  guard->note(function);
  // The kernel for one rank is picked by host code, in which the macro that guards these types is never set.
  if (is_float8 && call.scales() && guard->rank_info.size == 1) group.error = ncclInvalidArgument;
  if (is_fault_due("refuse_call", guard->rank_info.rank)) {
    log_warning("a scripted fault");
    group.error = ncclInvalidArgument;
  }
  const ncclResult_t refusal = group.error;
  group.calls.push_back(call);
  const ncclResult_t result = group_end();
  return refusal != ncclSuccess ? refusal : result;
}

template <class Value>
ncclResult_t answer(Value* place, Value value) {
  *place = value;
  return ncclSuccess;
}

bool blocks(const ncclConfig_t* config) {
  require(config == nullptr || config->magic == 0xcafebeef,
          "a configuration must start as NCCL_CONFIG_INITIALIZER");
  return config == nullptr || config->blocking != 0;
}

const char* error_string(ncclResult_t result) {
  return result == ncclRemoteError       ? "remote process exited or there was a network error"
         : result == ncclSystemError     ? "unhandled system error"
         : result == ncclInvalidArgument ? "invalid argument"
         : result == ncclInvalidUsage    ? "invalid usage"
                                         : "internal error";
}

ncclResult_t unique_id(ncclUniqueId* id) {
  *id = {};
  std::snprintf(id->internal, sizeof id->internal, "%d-%u", getpid(), std::random_device()());
  return ncclSuccess;
}

ncclResult_t create_scaled_sum(ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                               ncclScalarResidence_t residence, ncclComm_t comm) {
  require(residence == ncclScalarHostImmediate, "the double's scalars are the host's");
  const CallGuard guard(comm, "ncclRedOpCreatePreMulSum");
  guard->note("scaled sum");
  *op = static_cast<ncclRedOp_t>(guard->scales.empty() ? ncclNumOps : guard->scales.rbegin()->first + 1);
  std::memcpy(&guard->scales[*op], scalar, size_of(type));
  return ncclSuccess;
}

/// What ncclMemAlloc has given out. Only such memory can be a window, or be used by NVLS in place.
std::set<void*>& own_memory() { return never_destroyed<std::set<void*>>(); }

ncclResult_t register_buffer(ncclComm_t comm, void* buffer, size_t bytes, void** handle) {
  const CallGuard guard(comm, "ncclCommRegister");
  require(locate(buffer, bytes).device == guard->rank_info.device,
          "only the device's memory can be registered");
  if (is_fault_due("refuse_register", guard->rank_info.rank)) return ncclInvalidArgument;
  guard->note(own_memory().contains(buffer) ? "register for NVLS" : "register");
  ++guard->registrations[buffer];
  return answer(handle, buffer);
}

ncclResult_t allocate(void** memory, size_t bytes) {
  own_memory().insert(*memory = allocate_device(bytes, required_device()));
  return ncclSuccess;
}

ncclResult_t free_memory(void* memory) {
  require(own_memory().erase(memory) == 1, "ncclMemFree needs memory from ncclMemAlloc");
  release(memory);
  return ncclSuccess;
}

ncclResult_t register_window(ncclComm_t comm, void* buffer, size_t /*bytes*/, void** window, int flags) {
  require(own_memory().contains(buffer) && flags == 1, "a window is symmetric, and comes from ncclMemAlloc");
  CallGuard(comm, "ncclCommWindowRegister")->note("window");
  return answer(window, buffer);
}

ncclResult_t deregister_window(ncclComm_t comm, void* window) {
  require(own_memory().contains(window), "ncclCommWindowDeregister must come before ncclMemFree");
  CallGuard(comm, "ncclCommWindowDeregister")->note("end window");
  return ncclSuccess;
}

ncclResult_t deregister_buffer(ncclComm_t comm, void* handle) {
  const CallGuard guard(comm, "ncclCommDeregister");
  require(guard->registrations[handle]-- > 0, "ncclCommDeregister needs a registration");
  guard->note("deregister");
  return ncclSuccess;
}

FunctionTable lifecycle() {
  return {
      LOCKSTEP_ENTRY(ncclGetVersion, [](int* version) { return answer(version, simulated_version()); }),
      LOCKSTEP_ENTRY(ncclGetErrorString, error_string),
      LOCKSTEP_ENTRY(ncclGetLastError, [](ncclComm_t) { return last_warning(); }),
      LOCKSTEP_ENTRY(ncclGetUniqueId, unique_id),
      LOCKSTEP_ENTRY(
          ncclCommInitRankConfig,
          [](ncclComm_t* made, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
            return Comm::create(made, {rank, size, required_device()}, id.internal, blocks(config));
          }),
      LOCKSTEP_ENTRY(ncclCommSplit,
                     [](ncclComm_t comm, int color, int key, ncclComm_t* made, ncclConfig_t* config) {
                       return CallGuard(comm, "ncclCommSplit")->split(color, key, made, blocks(config));
                     }),
      LOCKSTEP_ENTRY(ncclCommGetAsyncError,
                     [](ncclComm_t comm, ncclResult_t* state) {
                       return answer(state, CallGuard(comm, "ncclCommGetAsyncError", at_any_time)->state());
                     }),
      LOCKSTEP_ENTRY(ncclCommFinalize,
                     [](ncclComm_t comm) { return CallGuard(comm, "ncclCommFinalize")->finalize(); }),
      LOCKSTEP_ENTRY(ncclCommDestroy,
                     [](ncclComm_t comm) { return CallGuard(comm, "ncclCommDestroy")->destroy(); }),
      LOCKSTEP_ENTRY(ncclCommAbort,
                     [](ncclComm_t comm) { return CallGuard(comm, "ncclCommAbort", at_any_time)->abort(); }),
      LOCKSTEP_ENTRY(ncclCommCount,
                     [](ncclComm_t comm, int* size) {
                       return answer(size, CallGuard(comm, "ncclCommCount")->rank_info.size);
                     }),
      LOCKSTEP_ENTRY(ncclCommUserRank,
                     [](ncclComm_t comm, int* rank) {
                       return answer(rank, CallGuard(comm, "ncclCommUserRank")->rank_info.rank);
                     }),
      LOCKSTEP_ENTRY(ncclCommCuDevice,
                     [](ncclComm_t comm, int* device) {
                       return answer(device, CallGuard(comm, "ncclCommCuDevice")->rank_info.device);
                     }),
  };
}

using In = const void*;
using Type = ncclDataType_t;

FunctionTable calls() {
  return {
      LOCKSTEP_ENTRY(ncclGroupStart, group_start),
      LOCKSTEP_ENTRY(ncclGroupEnd, group_end),
      LOCKSTEP_ENTRY(ncclRedOpCreatePreMulSum, create_scaled_sum),
      LOCKSTEP_ENTRY(ncclRedOpDestroy,
                     [](ncclRedOp_t op, ncclComm_t comm) {
                       require(CallGuard(comm, "ncclRedOpDestroy", at_any_time)->scales.erase(op) == 1,
                               "ncclRedOpDestroy needs an op that was made");
                       return ncclSuccess;
                     }),
      LOCKSTEP_ENTRY(
          ncclAllReduce,
          [](In in, void* out, size_t count, Type type, ncclRedOp_t op, ncclComm_t comm,
             cudaStream_t stream) {
            return add("ncclAllReduce", {Kind::all_reduce, in, out, count, type, 0, op}, comm, stream);
          }),
      LOCKSTEP_ENTRY(ncclReduce,
                     [](In in, void* out, size_t count, Type type, ncclRedOp_t op, int root, ncclComm_t comm,
                        cudaStream_t stream) {
                       return add("ncclReduce", {Kind::reduce, in, out, count, type, root, op}, comm, stream);
                     }),
      LOCKSTEP_ENTRY(ncclReduceScatter,
                     [](In in, void* out, size_t count, Type type, ncclRedOp_t op, ncclComm_t comm,
                        cudaStream_t stream) {
                       return add("ncclReduceScatter", {Kind::reduce_scatter, in, out, count, type, 0, op},
                                  comm, stream);
                     }),
      LOCKSTEP_ENTRY(
          ncclBroadcast,
          [](In in, void* out, size_t count, Type type, int root, ncclComm_t comm, cudaStream_t stream) {
            return add("ncclBroadcast", {Kind::broadcast, in, out, count, type, root}, comm, stream);
          }),
      LOCKSTEP_ENTRY(ncclAllGather,
                     [](In in, void* out, size_t count, Type type, ncclComm_t comm, cudaStream_t stream) {
                       return add("ncclAllGather", {Kind::all_gather, in, out, count, type}, comm, stream);
                     }),
      LOCKSTEP_ENTRY(ncclSend,
                     [](In in, size_t count, Type type, int peer, ncclComm_t comm, cudaStream_t stream) {
                       return add("ncclSend", {Kind::send, in, nullptr, count, type, peer}, comm, stream);
                     }),
      LOCKSTEP_ENTRY(ncclRecv,
                     [](void* out, size_t count, Type type, int peer, ncclComm_t comm, cudaStream_t stream) {
                       return add("ncclRecv", {Kind::receive, nullptr, out, count, type, peer}, comm, stream);
                     }),
  };
}

ncclResult_t shrink(ncclComm_t comm, int* excluded, int count, ncclComm_t* made, ncclConfig_t* config,
                    int flags) {
  return CallGuard(comm, "ncclCommShrink")
      ->shrink({excluded, excluded + count}, made, blocks(config), flags == 1);
}
ncclResult_t revoke(ncclComm_t comm, int /*flags*/) { return CallGuard(comm, "ncclCommRevoke")->revoke(); }
ncclResult_t all_to_all(In in, void* out, size_t count, Type type, ncclComm_t comm, cudaStream_t stream) {
  return add("ncclAlltoAll", {Kind::all_to_all, in, out, count, type}, comm, stream);
}
ncclResult_t gather(In in, void* out, size_t count, Type type, int root, ncclComm_t comm,
                    cudaStream_t stream) {
  return add("ncclGather", {Kind::gather, in, out, count, type, root}, comm, stream);
}
ncclResult_t scatter(In in, void* out, size_t count, Type type, int root, ncclComm_t comm,
                     cudaStream_t stream) {
  return add("ncclScatter", {Kind::scatter, in, out, count, type, root}, comm, stream);
}

// An older header does not declare the later functions.
#if NCCL_VERSION_CODE >= 22807
#define LOCKSTEP_LATER_ENTRY LOCKSTEP_ENTRY
#else
#define LOCKSTEP_LATER_ENTRY(function, stand_in) \
  { #function, reinterpret_cast < void*>(stand_in) }
#endif

FunctionTable later() {
  const std::pair<int, FunctionTable::value_type> all[] = {
      {21900, LOCKSTEP_LATER_ENTRY(ncclCommRegister, register_buffer)},
      {21900, LOCKSTEP_LATER_ENTRY(ncclCommDeregister, deregister_buffer)},
      {21900, LOCKSTEP_LATER_ENTRY(ncclMemAlloc, allocate)},
      {21900, LOCKSTEP_LATER_ENTRY(ncclMemFree, free_memory)},
      // A window's type is opaque, and has changed.
      {22700, {"ncclCommWindowRegister", reinterpret_cast<void*>(register_window)}},
      {22700, {"ncclCommWindowDeregister", reinterpret_cast<void*>(deregister_window)}},
      {22700, LOCKSTEP_LATER_ENTRY(ncclCommShrink, shrink)},
      {22800, LOCKSTEP_LATER_ENTRY(ncclAlltoAll, all_to_all)},
      {22800, LOCKSTEP_LATER_ENTRY(ncclGather, gather)},
      {22800, LOCKSTEP_LATER_ENTRY(ncclScatter, scatter)},
      {22807, LOCKSTEP_LATER_ENTRY(ncclCommRevoke, revoke)},
  };
  FunctionTable table;
  for (const auto& [since, entry] : all) {
    if (simulated_version() >= since) table.insert(entry);
  }
  return table;
}

}  // namespace
}  // namespace lockstep::doubles::functions

void* lockstep_double_nccl(const char* name) {
  using namespace lockstep::doubles;
  for (const FunctionTable& table : {functions::lifecycle(), functions::calls(), functions::later()}) {
    if (void* function = look_up(table, name)) return function;
  }
  return nullptr;
}
