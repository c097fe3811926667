#include "api.hpp"

#include <cstdlib>

#include "support.hpp"
#include "symbols.hpp"

namespace lockstep::plugins::nccl {
namespace {

constexpr int oldest_version = 21800;

std::string explanation(const Driver& functions, CUresult result) {
  const char* text = nullptr;
  functions.error_string(result, &text);
  return text != nullptr ? text : "CUDA error " + std::to_string(result);
}

}  // namespace

void* required_of_nccl(const char* name) {
  if (void* function = nccl_symbol(name)) return function;
  throw Failure(LOCKSTEP_UNSUPPORTED, std::string("the library is not NCCL: it has no ") + name);
}

void* required_of_driver(const char* name) {
  if (void* function = driver_symbol(name)) return function;
  throw Failure(LOCKSTEP_UNSUPPORTED, std::string("the NVIDIA driver is too old: it has no ") + name);
}

void* optional_of_nccl(const char* name, int since) {
  return nccl_version() >= since ? nccl_symbol(name) : nullptr;
}

int nccl_version() {
  int version = 0;
  reinterpret_cast<decltype(&ncclGetVersion)>(required_of_nccl("ncclGetVersion"))(&version);
  if (version >= oldest_version) return version;
  throw Failure(LOCKSTEP_UNSUPPORTED,
                "NCCL " + version_text(version) + " is too old; name one from 2.18 on with --library");
}

std::string version_text(int version) {
  // Up to 2.8, the minor version had one digit.
  const int major_unit = version < 10000 ? 1000 : 10000;
  return std::to_string(version / major_unit) + "." + std::to_string(version % major_unit / 100) + "." +
         std::to_string(version % 100);
}

const Nccl& api() {
  static const Nccl functions;
  return functions;
}

const Driver& driver() {
  static const Driver functions = [] {
    const Driver found;
    const CUresult result = found.init(0);
    if (result == CUDA_SUCCESS) return found;
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    throw Failure(LOCKSTEP_UNSUPPORTED,
                  "CUDA finds no GPU to use (" + explanation(found, result) + ")" +
                      (visible != nullptr ? std::string("; CUDA_VISIBLE_DEVICES is '") + visible + "'" : ""));
  }();
  return functions;
}

void check(ncclResult_t result, const char* action) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  std::string message = std::string(action) + " failed: " + api().error_string(result);
  const char* warning = api().last_error(nullptr);
  if (warning != nullptr && *warning != '\0') message += std::string("; NCCL's last warning was: ") + warning;
  throw Failure(result == ncclRemoteError       ? LOCKSTEP_PEER_LOST
                : result == ncclInvalidArgument ? LOCKSTEP_INVALID_ARGUMENT
                                                : LOCKSTEP_ABORTED,
                message);
}

void check(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  throw Failure(LOCKSTEP_ABORTED, std::string(action) + " failed: " + explanation(driver(), result));
}

ncclResult_t comm_state(ncclComm_t comm) {
  ncclResult_t state = ncclSuccess;
  check(api().state(comm, &state), "ncclCommGetAsyncError");
  return state;
}

bool is_ready(CUresult result) {
  if (result == CUDA_ERROR_NOT_READY) return false;
  check(result, "work on the GPU");
  return true;
}

}  // namespace lockstep::plugins::nccl
