#include "launch/hosts/host_gpus.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>

#include "collectives/engines/plugin/child.hpp"
#include "launch/hosts/gpus.hpp"
#include "launch/hosts/scheduler.hpp"
#include "lib/counted.hpp"
#include "lib/device/gpu.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/folder.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

bool attribute_starts(const std::filesystem::path& device, const char* attribute, std::string_view text) {
  return read_small_file(device / attribute).value_or("").starts_with(text);
}

/// A GPU of AMD's or Intel's, or anything in PCI's class of accelerators.
bool is_other_accelerator(const std::filesystem::path& device) {
  const bool makes_gpus =
      attribute_starts(device, "vendor", "0x1002") || attribute_starts(device, "vendor", "0x8086");
  return attribute_starts(device, "class", "0x12") ||
         (makes_gpus && attribute_starts(device, "class", "0x03"));
}

/// A card also has functions for sound and USB, and one that is kept for a virtual machine is not ours.
bool is_nvidia_gpu(const std::filesystem::path& device) {
  std::error_code unbound;
  const std::string driver = std::filesystem::read_symlink(device / "driver", unbound).filename();
  return attribute_starts(device, "vendor", "0x10de") && attribute_starts(device, "class", "0x03") &&
         driver != "vfio-pci" && driver != "pci-stub";
}

struct DeviceFiles {
  int all = 0;
  /// Those that no cgroup withholds. Wrong permissions give another error, and are a fault.
  int allowed = 0;
};

DeviceFiles count_device_files(const std::string& root) {
  constexpr std::string_view stem = "nvidia";
  DeviceFiles files;
  for (const std::filesystem::path& file : list_folder(root + "/dev")) {
    const std::string name = file.filename();
    if (!name.starts_with(stem) || to_integer(name.substr(stem.size())).value_or(-1) < 0) continue;
    ++files.all;
    if (access(file.c_str(), R_OK | W_OK) == 0 || errno != EPERM) ++files.allowed;
  }
  return files;
}

/// A container has a /dev of its own, with only the devices that it was given.
bool has_hosts_devices(const std::string& root) {
  std::string type;
  for (const std::string& line : split(read_small_file(root + "/proc/self/mounts").value_or(""), '\n')) {
    if (const auto words = split(line, ' '); words.size() > 2 && words[1] == "/dev") type = words[2];
  }
  return type == "devtmpfs";
}

/// CUDA stops at the first entry that names no GPU, and gives a process only one MIG instance.
int count_visible_devices(std::string_view list) {
  int count = 0;
  for (const std::string& entry : split(list, ',')) {
    if (entry.starts_with("MIG-")) return 1;
    if (!entry.starts_with("GPU-") && to_integer(trim(entry)).value_or(-1) < 0) break;
    ++count;
  }
  return count;
}

/// Their number, or else why there is none. It asks the driver itself, since NCCL need not be installed.
std::string ask_cuda_for_count() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (driver == nullptr) return fmt::format("no NVIDIA driver is installed ({})", dlerror());
  const auto start = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  const auto count = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"));
  const auto explain = reinterpret_cast<int (*)(int, const char**)>(dlsym(driver, "cuGetErrorString"));
  if (start == nullptr || count == nullptr || explain == nullptr)
    return "libcuda.so.1 is not NVIDIA's driver";
  int gpus = 0;
  int error = start(0);
  if (error == 0) error = count(&gpus);
  if (error == 0) return std::to_string(gpus);
  const char* words = nullptr;
  explain(error, &words);
  return fmt::format("{} (CUDA error {})", words != nullptr ? words : "it does not start", error);
}

/// In a child, since CUDA does not survive a fork.
std::uint64_t free_gpu_memory() {
  try {
    const auto ask = [] { return std::to_string(device::Gpu(0).properties().free_bytes); };
    return to_integer(ask_child(ask, Deadline(default_timeout))).value_or(0);
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace

HostGpus count_gpus(const std::string& root) {
  const DeviceFiles files = count_device_files(root);
  const std::vector<std::filesystem::path> bus = list_folder(root + "/sys/bus/pci/devices");
  const auto on_bus = std::max(std::ranges::count_if(bus, is_nvidia_gpu),
                               std::ssize(list_folder(root + "/proc/driver/nvidia/gpus")));
  // Some sites make more device files than there are GPUs.
  HostGpus gpus{.present = on_bus > 0 ? static_cast<int>(on_bus) : files.all};
  // Slurm's count still holds a GPU that has left the bus.
  const int by_slurm = gpus_granted_by_scheduler();
  // Schedulers set these variables for other makers' GPUs too, and images set some where there is no GPU.
  if (gpus.present == 0 && (by_slurm == 0 || std::ranges::any_of(bus, is_other_accelerator))) return gpus;
  const bool is_confined = files.allowed < files.all || !has_hosts_devices(root);
  gpus.granted = is_confined ? std::min(gpus.present, files.allowed) : gpus.present;
  const std::string asked_for = environment_variable("NVIDIA_VISIBLE_DEVICES").value_or("none");
  if (files.all == 0 && asked_for != "none" && asked_for != "void") gpus.granted = std::max(gpus.granted, 1);
  if (by_slurm > 0) gpus.granted = by_slurm;
  // Unlike our other variables, this one means something when it is empty.
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES"))
    gpus.granted = std::min(std::max(gpus.granted, 1), count_visible_devices(visible));
  return gpus;
}

HostGpus examine_gpus(const Options& options) {
  std::string answer;
  try {
    answer = ask_child(ask_cuda_for_count, Deadline(default_timeout));
  } catch (const Error& error) {
    answer = error.what();
  }
  // The driver makes its device files when it is first used, so they are counted afterwards.
  HostGpus gpus = count_gpus();
  gpus.host = host_name();
  try {
    if (!options.method.empty()) gpus.library = probe(find_method(options), options);
  } catch (const Error& error) {
    gpus.library.reason = error.what();
  }
  // A plug-in may have a way of its own to the GPUs.
  gpus.usable = static_cast<int>(to_integer(answer).value_or(gpus.library.gpus));
  if (gpus.library.gpus > 0) gpus.free_bytes = free_gpu_memory();
  if (gpus.usable == 0 && answer != "0") gpus.trouble = answer;
  return gpus;
}

int count_usable_gpus(const std::vector<HostGpus>& hosts, const Cluster& cluster) {
  int count = 0;
  for (const HostGpus& it : hosts) {
    const bool is_in = std::ranges::count(cluster.hosts, it.host, &HostSlots::name) > 0;
    if (is_in || !cluster.needs_agents(cluster.slots())) count += gpus_per_host(it.library);
  }
  return count;
}

std::vector<HostFailure> find_gpu_faults(const std::vector<HostGpus>& hosts, bool all_need_gpus) {
  const auto best = std::ranges::max_element(hosts, {}, &HostGpus::usable);
  const auto equipped = std::ranges::find_if(hosts, [](const HostGpus& it) { return it.library.available; });
  std::vector<HostFailure> faults;
  for (const HostGpus& it : hosts) {
    const bool has_a_share = it.granted < it.present;
    const bool is_of_another_kind = !all_need_gpus && it.present == 0 && it.usable == 0;
    const std::string cause = it.trouble.empty() ? "" : ": " + it.trouble;
    std::string what;
    if (it.usable < it.granted && it.present == 0) {
      what = fmt::format("was given {} by Slurm, but its PCI bus has none", counted(it.granted, "GPU"));
    } else if (it.usable < it.granted) {
      what = fmt::format("has {}{}, but CUDA can use {}{}", counted(it.granted, "NVIDIA GPU"),
                         it.granted != it.present ? " for this job" : "",
                         it.usable == 0 ? "none" : fmt::format("only {}", it.usable), cause);
    } else if (it.usable < best->usable && !has_a_share && !is_of_another_kind) {
      what = fmt::format("has {}, where {} has {}{}", counted(it.usable, "usable GPU"), best->host,
                         best->usable, cause);
    } else if (it.usable > 0 && !it.library.available && equipped != hosts.end()) {
      what = fmt::format("cannot load {}, as {} can: {}", equipped->library.library, equipped->host,
                         it.library.reason);
    }
    if (!what.empty()) faults.push_back({it.host, what});
  }
  return faults;
}

}  // namespace lockstep::launch
