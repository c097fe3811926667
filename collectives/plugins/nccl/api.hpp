// The functions that the plug-in calls, found by name, so that one build serves every NCCL from 2.18 on.
// It uses CUDA's driver and not its runtime, and so fits whichever CUDA that NCCL was built with.
#pragma once

#include <cuda.h>
#include <nccl.h>

#include <string>

namespace lockstep::plugins::nccl {

/// Each throws a Failure if the function is missing.
void* required_of_nccl(const char* name);
void* required_of_driver(const char* name);
/// Null before the version `since`.
void* optional_of_nccl(const char* name, int since);

/// As 22809 for 2.28.9. Throws a Failure if it is too old.
int nccl_version();
std::string version_text(int version);

#define LOCKSTEP_BIND(member, function, find) \
  decltype(&function) member = reinterpret_cast<decltype(&function)>(find(#function))
// These have their types written out, since the header that we are built with may be older than they are.
#define LOCKSTEP_BIND_SINCE(member, name, since, ...) \
  ncclResult_t (*member)(__VA_ARGS__) =               \
      reinterpret_cast<ncclResult_t (*)(__VA_ARGS__)>(optional_of_nccl(name, since))

struct Nccl {
  int version = nccl_version();
  bool has_float8 = version >= 22400;

  LOCKSTEP_BIND(error_string, ncclGetErrorString, required_of_nccl);
  LOCKSTEP_BIND(last_error, ncclGetLastError, required_of_nccl);
  LOCKSTEP_BIND(unique_id, ncclGetUniqueId, required_of_nccl);
  LOCKSTEP_BIND(init_rank, ncclCommInitRankConfig, required_of_nccl);
  LOCKSTEP_BIND(split, ncclCommSplit, required_of_nccl);
  LOCKSTEP_BIND(state, ncclCommGetAsyncError, required_of_nccl);
  LOCKSTEP_BIND(finalize, ncclCommFinalize, required_of_nccl);
  LOCKSTEP_BIND(destroy, ncclCommDestroy, required_of_nccl);
  LOCKSTEP_BIND(abort, ncclCommAbort, required_of_nccl);
  LOCKSTEP_BIND(size_of, ncclCommCount, required_of_nccl);
  LOCKSTEP_BIND(rank_in, ncclCommUserRank, required_of_nccl);
  LOCKSTEP_BIND(device_of, ncclCommCuDevice, required_of_nccl);
  LOCKSTEP_BIND(group_start, ncclGroupStart, required_of_nccl);
  LOCKSTEP_BIND(group_end, ncclGroupEnd, required_of_nccl);
  LOCKSTEP_BIND(create_scaled_sum, ncclRedOpCreatePreMulSum, required_of_nccl);
  LOCKSTEP_BIND(destroy_op, ncclRedOpDestroy, required_of_nccl);
  LOCKSTEP_BIND(all_reduce, ncclAllReduce, required_of_nccl);
  LOCKSTEP_BIND(reduce, ncclReduce, required_of_nccl);
  LOCKSTEP_BIND(reduce_scatter, ncclReduceScatter, required_of_nccl);
  LOCKSTEP_BIND(broadcast, ncclBroadcast, required_of_nccl);
  LOCKSTEP_BIND(all_gather, ncclAllGather, required_of_nccl);
  LOCKSTEP_BIND(send, ncclSend, required_of_nccl);
  LOCKSTEP_BIND(receive, ncclRecv, required_of_nccl);

  LOCKSTEP_BIND_SINCE(register_buffer, "ncclCommRegister", 21900, ncclComm_t, void*, size_t, void**);
  LOCKSTEP_BIND_SINCE(deregister_buffer, "ncclCommDeregister", 21900, ncclComm_t, void*);
  LOCKSTEP_BIND_SINCE(allocate, "ncclMemAlloc", 21900, void**, size_t);
  LOCKSTEP_BIND_SINCE(free, "ncclMemFree", 21900, void*);
  LOCKSTEP_BIND_SINCE(register_window, "ncclCommWindowRegister", 22700, ncclComm_t, void*, size_t, void**,
                      int);
  LOCKSTEP_BIND_SINCE(deregister_window, "ncclCommWindowDeregister", 22700, ncclComm_t, void*);
  LOCKSTEP_BIND_SINCE(shrink, "ncclCommShrink", 22700, ncclComm_t, int*, int, ncclComm_t*, ncclConfig_t*,
                      int);
  LOCKSTEP_BIND_SINCE(revoke, "ncclCommRevoke", 22807, ncclComm_t, int);
  LOCKSTEP_BIND_SINCE(all_to_all, "ncclAlltoAll", 22800, const void*, void*, size_t, ncclDataType_t,
                      ncclComm_t, cudaStream_t);
  LOCKSTEP_BIND_SINCE(gather, "ncclGather", 22800, const void*, void*, size_t, ncclDataType_t, int,
                      ncclComm_t, cudaStream_t);
  LOCKSTEP_BIND_SINCE(scatter, "ncclScatter", 22800, const void*, void*, size_t, ncclDataType_t, int,
                      ncclComm_t, cudaStream_t);
};

struct Driver {
  LOCKSTEP_BIND(init, cuInit, required_of_driver);
  LOCKSTEP_BIND(error_string, cuGetErrorString, required_of_driver);
  LOCKSTEP_BIND(version, cuDriverGetVersion, required_of_driver);
  LOCKSTEP_BIND(device_count, cuDeviceGetCount, required_of_driver);
  LOCKSTEP_BIND(device, cuDeviceGet, required_of_driver);
  LOCKSTEP_BIND(name, cuDeviceGetName, required_of_driver);
  LOCKSTEP_BIND(bus_id, cuDeviceGetPCIBusId, required_of_driver);
  LOCKSTEP_BIND(uuid, cuDeviceGetUuid_v2, required_of_driver);
  LOCKSTEP_BIND(attribute, cuDeviceGetAttribute, required_of_driver);
  LOCKSTEP_BIND(retain_context, cuDevicePrimaryCtxRetain, required_of_driver);
  LOCKSTEP_BIND(current_context, cuCtxGetCurrent, required_of_driver);
  LOCKSTEP_BIND(set_context, cuCtxSetCurrent, required_of_driver);
  LOCKSTEP_BIND(allocate, cuMemAlloc_v2, required_of_driver);
  LOCKSTEP_BIND(free, cuMemFree_v2, required_of_driver);
  LOCKSTEP_BIND(allocate_on, cuMemAllocAsync, required_of_driver);
  LOCKSTEP_BIND(free_on, cuMemFreeAsync, required_of_driver);
  LOCKSTEP_BIND(allocate_pinned, cuMemHostAlloc, required_of_driver);
  LOCKSTEP_BIND(free_pinned, cuMemFreeHost, required_of_driver);
  LOCKSTEP_BIND(copy, cuMemcpyAsync, required_of_driver);
  LOCKSTEP_BIND(create_stream, cuStreamCreate, required_of_driver);
  LOCKSTEP_BIND(destroy_stream, cuStreamDestroy_v2, required_of_driver);
  LOCKSTEP_BIND(query_stream, cuStreamQuery, required_of_driver);
  LOCKSTEP_BIND(is_capturing, cuStreamIsCapturing, required_of_driver);
  LOCKSTEP_BIND(await_event, cuStreamWaitEvent, required_of_driver);
  LOCKSTEP_BIND(create_event, cuEventCreate, required_of_driver);
  LOCKSTEP_BIND(destroy_event, cuEventDestroy_v2, required_of_driver);
  LOCKSTEP_BIND(record_event, cuEventRecord, required_of_driver);
  LOCKSTEP_BIND(query_event, cuEventQuery, required_of_driver);
};

#undef LOCKSTEP_BIND
#undef LOCKSTEP_BIND_SINCE

const Nccl& api();
/// Initialised. Throws `unsupported` if there is no driver or no GPU.
const Driver& driver();

/// Each throws a Failure for an error. ncclInProgress is none.
void check(ncclResult_t result, const char* action);
void check(CUresult result, const char* action);
/// An asynchronous error, ncclInProgress while its last call goes on, or else ncclSuccess.
ncclResult_t comm_state(ncclComm_t comm);
/// For the answer to a query: false for "not ready".
bool is_ready(CUresult result);

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
inline char* pointer_to(CUdeviceptr address) { return reinterpret_cast<char*>(address); }

}  // namespace lockstep::plugins::nccl
