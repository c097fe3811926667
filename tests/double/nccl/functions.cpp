// NCCL's functions, each from the version in which it came.

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <random>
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

using Visit = Comm::Visit;
using Kind = Operation::Kind;
constexpr auto at_any_time = Visit::When::at_any_time;

/// The thread's open group. It is inside a call on the communicator until the group ends.
struct OpenGroup {
  int depth = 0;
  std::optional<Visit> visit;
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
  if (--group.depth > 0 || !group.visit) return ncclSuccess;
  ncclResult_t result = std::exchange(group.error, ncclSuccess);
  if (group.calls.size() > 1) (*group.visit)->note("group of " + std::to_string(group.calls.size()));
  if (result == ncclSuccess) result = (*group.visit)->launch(group.calls, Stream::of(group.stream));
  group.calls.clear();
  group.visit.reset();
  return result;
}

ncclResult_t add(const char* function, Operation call, ncclComm_t comm, cudaStream_t stream) {
  group_start();
  OpenGroup& group = open_group;
  if (!group.visit) {
    group.visit.emplace(group.comm = comm, function);
    group.stream = stream;
  }
  const Visit& visit = *group.visit;
  require(comm == group.comm && stream == group.stream,
          "the double's groups have one communicator and one stream");
  require(call.root >= 0 && call.root < visit->seat.size, "a root or a peer must be a rank");
  const bool is_float8 = call.type >= 10;
  require(!is_float8 || played_version() >= 22400, "8-bit floats came with 2.24");
  require(!is_float8 || !call.reduces() || capability() >= 90, "8-bit floats are reduced from sm_90 on");
  if (call.op >= ncclNumOps) {
    require(visit->scales.contains(call.op), "an op must be built in, or made for the communicator");
    call.scale = visit->scales[std::exchange(call.op, ncclSum)];
  }
  visit->note(function);
  if (strikes("refuse_call", visit->seat.rank)) {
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
  const Visit visit(comm, "ncclRedOpCreatePreMulSum");
  *op = static_cast<ncclRedOp_t>(visit->scales.empty() ? ncclNumOps : visit->scales.rbegin()->first + 1);
  std::memcpy(&visit->scales[*op], scalar, size_of(type));
  return ncclSuccess;
}

ncclResult_t register_buffer(ncclComm_t comm, void* buffer, size_t bytes, void** handle) {
  const Visit visit(comm, "ncclCommRegister");
  require(locate(buffer, bytes).device == visit->seat.device, "only the device's memory can be registered");
  if (strikes("refuse_register", visit->seat.rank)) return ncclInvalidArgument;
  visit->note("register");
  ++visit->registrations[buffer];
  return answer(handle, buffer);
}

ncclResult_t deregister_buffer(ncclComm_t comm, void* handle) {
  const Visit visit(comm, "ncclCommDeregister");
  require(visit->registrations[handle]-- > 0, "ncclCommDeregister needs a registration");
  visit->note("deregister");
  return ncclSuccess;
}

Table life() {
  return {
      LOCKSTEP_PLAYS(ncclGetVersion, [](int* version) { return answer(version, played_version()); }),
      LOCKSTEP_PLAYS(ncclGetErrorString, error_string),
      LOCKSTEP_PLAYS(ncclGetLastError, [](ncclComm_t) { return last_warning(); }),
      LOCKSTEP_PLAYS(ncclGetUniqueId, unique_id),
      LOCKSTEP_PLAYS(
          ncclCommInitRankConfig,
          [](ncclComm_t* made, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
            return Comm::create(made, {rank, size, required_device()}, id.internal, blocks(config));
          }),
      LOCKSTEP_PLAYS(ncclCommSplit,
                     [](ncclComm_t comm, int color, int key, ncclComm_t* made, ncclConfig_t* config) {
                       return Visit(comm, "ncclCommSplit")->split(color, key, made, blocks(config));
                     }),
      LOCKSTEP_PLAYS(ncclCommGetAsyncError,
                     [](ncclComm_t comm, ncclResult_t* state) {
                       return answer(state, Visit(comm, "ncclCommGetAsyncError", at_any_time)->state());
                     }),
      LOCKSTEP_PLAYS(ncclCommFinalize,
                     [](ncclComm_t comm) { return Visit(comm, "ncclCommFinalize")->finalize(); }),
      LOCKSTEP_PLAYS(ncclCommDestroy,
                     [](ncclComm_t comm) { return Visit(comm, "ncclCommDestroy")->destroy(); }),
      LOCKSTEP_PLAYS(ncclCommAbort,
                     [](ncclComm_t comm) { return Visit(comm, "ncclCommAbort", at_any_time)->abort(); }),
      LOCKSTEP_PLAYS(
          ncclCommCount,
          [](ncclComm_t comm, int* size) { return answer(size, Visit(comm, "ncclCommCount")->seat.size); }),
      LOCKSTEP_PLAYS(ncclCommUserRank,
                     [](ncclComm_t comm, int* rank) {
                       return answer(rank, Visit(comm, "ncclCommUserRank")->seat.rank);
                     }),
      LOCKSTEP_PLAYS(ncclCommCuDevice,
                     [](ncclComm_t comm, int* device) {
                       return answer(device, Visit(comm, "ncclCommCuDevice")->seat.device);
                     }),
  };
}

using In = const void*;
using Type = ncclDataType_t;

Table calls() {
  return {
      LOCKSTEP_PLAYS(ncclGroupStart, group_start),
      LOCKSTEP_PLAYS(ncclGroupEnd, group_end),
      LOCKSTEP_PLAYS(ncclRedOpCreatePreMulSum, create_scaled_sum),
      LOCKSTEP_PLAYS(ncclRedOpDestroy,
                     [](ncclRedOp_t op, ncclComm_t comm) {
                       require(Visit(comm, "ncclRedOpDestroy", at_any_time)->scales.erase(op) == 1,
                               "ncclRedOpDestroy needs an op that was made");
                       return ncclSuccess;
                     }),
      LOCKSTEP_PLAYS(
          ncclAllReduce,
          [](In in, void* out, size_t count, Type type, ncclRedOp_t op, ncclComm_t comm,
             cudaStream_t stream) {
            return add("ncclAllReduce", {Kind::all_reduce, in, out, count, type, 0, op}, comm, stream);
          }),
      LOCKSTEP_PLAYS(ncclReduce,
                     [](In in, void* out, size_t count, Type type, ncclRedOp_t op, int root, ncclComm_t comm,
                        cudaStream_t stream) {
                       return add("ncclReduce", {Kind::reduce, in, out, count, type, root, op}, comm, stream);
                     }),
      LOCKSTEP_PLAYS(ncclReduceScatter,
                     [](In in, void* out, size_t count, Type type, ncclRedOp_t op, ncclComm_t comm,
                        cudaStream_t stream) {
                       return add("ncclReduceScatter", {Kind::reduce_scatter, in, out, count, type, 0, op},
                                  comm, stream);
                     }),
      LOCKSTEP_PLAYS(
          ncclBroadcast,
          [](In in, void* out, size_t count, Type type, int root, ncclComm_t comm, cudaStream_t stream) {
            return add("ncclBroadcast", {Kind::broadcast, in, out, count, type, root}, comm, stream);
          }),
      LOCKSTEP_PLAYS(ncclAllGather,
                     [](In in, void* out, size_t count, Type type, ncclComm_t comm, cudaStream_t stream) {
                       return add("ncclAllGather", {Kind::all_gather, in, out, count, type}, comm, stream);
                     }),
      LOCKSTEP_PLAYS(ncclSend,
                     [](In in, size_t count, Type type, int peer, ncclComm_t comm, cudaStream_t stream) {
                       return add("ncclSend", {Kind::send, in, nullptr, count, type, peer}, comm, stream);
                     }),
      LOCKSTEP_PLAYS(ncclRecv,
                     [](void* out, size_t count, Type type, int peer, ncclComm_t comm, cudaStream_t stream) {
                       return add("ncclRecv", {Kind::receive, nullptr, out, count, type, peer}, comm, stream);
                     }),
  };
}

ncclResult_t shrink(ncclComm_t comm, int* excluded, int count, ncclComm_t* made, ncclConfig_t* config,
                    int flags) {
  return Visit(comm, "ncclCommShrink")
      ->shrink({excluded, excluded + count}, made, blocks(config), flags == 1);
}
ncclResult_t revoke(ncclComm_t comm, int /*flags*/) { return Visit(comm, "ncclCommRevoke")->revoke(); }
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
#define LOCKSTEP_PLAYS_LATER LOCKSTEP_PLAYS
#else
#define LOCKSTEP_PLAYS_LATER(function, stand_in) \
  { #function, reinterpret_cast < void*>(stand_in) }
#endif

Table later() {
  const std::pair<int, Table::value_type> all[] = {
      {21900, LOCKSTEP_PLAYS_LATER(ncclCommRegister, register_buffer)},
      {21900, LOCKSTEP_PLAYS_LATER(ncclCommDeregister, deregister_buffer)},
      {22700, LOCKSTEP_PLAYS_LATER(ncclCommShrink, shrink)},
      {22800, LOCKSTEP_PLAYS_LATER(ncclAlltoAll, all_to_all)},
      {22800, LOCKSTEP_PLAYS_LATER(ncclGather, gather)},
      {22800, LOCKSTEP_PLAYS_LATER(ncclScatter, scatter)},
      {22807, LOCKSTEP_PLAYS_LATER(ncclCommRevoke, revoke)},
  };
  Table table;
  for (const auto& [since, entry] : all) {
    if (played_version() >= since) table.insert(entry);
  }
  return table;
}

}  // namespace
}  // namespace lockstep::doubles::functions

void* lockstep_double_nccl(const char* name) {
  using namespace lockstep::doubles;
  for (const Table& table : {functions::life(), functions::calls(), functions::later()}) {
    if (void* function = look_up(table, name)) return function;
  }
  return nullptr;
}
