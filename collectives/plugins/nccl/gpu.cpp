#include "gpu.hpp"

#include <sched.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <map>

#include "placement.hpp"

namespace lockstep::plugins::nccl {
namespace {

CUdevice device_at(int ordinal) {
  CUdevice device = 0;
  check(driver().device(&device, ordinal), "cuDeviceGet");
  return device;
}

/// "0000:3B:00.0".
std::string bus_id_of(int ordinal) {
  std::array<char, 32> bus{};
  check(driver().bus_id(bus.data(), bus.size() - 1, device_at(ordinal)), "cuDeviceGetPCIBusId");
  return bus.data();
}

/// The first dotted number of the kernel module's banner, or nothing.
std::string module_version() {
  std::ifstream banner("/proc/driver/nvidia/version");
  for (std::string word; banner >> word;) {
    if (word.find('.') != std::string::npos && word.find_first_not_of("0123456789.") == std::string::npos)
      return word;
  }
  return {};
}

}  // namespace

int visible_gpus() {
  int count = 0;
  check(driver().device_count(&count), "cuDeviceGetCount");
  return count;
}

std::string identity_of(int ordinal) {
  CUuuid uuid{};
  check(driver().uuid(&uuid, device_at(ordinal)), "cuDeviceGetUuid");
  std::string text;
  for (const char byte : uuid.bytes) {
    for (const int shift : {4, 0})
      text += "0123456789abcdef"[(static_cast<unsigned char>(byte) >> shift) & 15];
  }
  return text;
}

int capability_of(int ordinal) {
  int major = 0;
  int minor = 0;
  const CUdevice device = device_at(ordinal);
  check(driver().attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device),
        "cuDeviceGetAttribute");
  check(driver().attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device),
        "cuDeviceGetAttribute");
  return 10 * major + minor;
}

std::string description_of(int ordinal) {
  std::array<char, 256> name{};
  check(driver().name(name.data(), name.size() - 1, device_at(ordinal)), "cuDeviceGetName");
  return std::string(name.data()) + " at " + bus_id_of(ordinal) + " on " + host_name();
}

void pin_near(int ordinal) {
  std::string bus = bus_id_of(ordinal);
  for (char& letter : bus) letter = static_cast<char>(std::tolower(letter));
  std::string list;
  std::ifstream("/sys/bus/pci/devices/" + bus + "/local_cpulist") >> list;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  const cpu_set_t near = cpus_near(list, allowed);
  sched_setaffinity(0, sizeof near, &near);
}

std::string driver_description() {
  int version = 0;
  check(driver().version(&version), "cuDriverGetVersion");
  const std::string cuda =
      "CUDA " + std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
  const std::string module = module_version();
  return module.empty() ? cuda : module + " (" + cuda + ")";
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool LaunchOrder::before(std::uint64_t communicator, CUstream stream) {
  if (communicators < 2) return false;
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().is_capturing(stream, &capture), "cuStreamIsCapturing");
  // A graph cannot wait for an event outside it, and runs when the program says.
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE) return false;
  if (event_ == nullptr) check(driver().create_event(&event_, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
  // NCCL itself keeps the calls of one communicator in order.
  const std::uint64_t last = last_;
  if (last != nobody && last != communicator)
    check(driver().await_event(stream, event_, 0), "cuStreamWaitEvent");
  return true;
}

void LaunchOrder::after(std::uint64_t communicator, CUstream stream) {
  check(driver().record_event(event_, stream), "cuEventRecord");
  last_ = communicator;
}

Gpu& Gpu::at(int ordinal) {
  static std::mutex mutex;
  // Never destroyed: a thread that ends a communicator may outlive main().
  static auto& all = *new std::map<int, Gpu>;
  const std::scoped_lock lock(mutex);
  Gpu& gpu = all[ordinal];
  if (gpu.context == nullptr) {
    gpu.ordinal = ordinal;
    check(driver().retain_context(&gpu.context, device_at(ordinal)), "cuDevicePrimaryCtxRetain");
  }
  return gpu;
}

CurrentGpu::CurrentGpu(const Gpu& gpu) {
  check(driver().current_context(&previous_), "cuCtxGetCurrent");
  has_changed_ = previous_ != gpu.context;
  if (has_changed_) check(driver().set_context(gpu.context), "cuCtxSetCurrent");
}

CurrentGpu::~CurrentGpu() {
  if (has_changed_) driver().set_context(previous_);
}

}  // namespace lockstep::plugins::nccl
