#include "lib/device/gpu.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::device {
namespace {

std::string module_file() {
  namespace fs = std::filesystem;
  if (const auto chosen = environment_variable("LOCKSTEP_CUDA_MODULE")) return fs::absolute(*chosen);
  std::error_code ignored;
  if (std::string file = installed_module("cuda"); fs::exists(file, ignored)) return file;
  fail(ErrorCode::unsupported,
       "this build has no CUDA kernels (lockstep/cuda.so): build it with nvcc 12 or later on PATH");
}

Runtime& load_runtime() {
  const std::string file = module_file();
  fill_standard_streams();
  void* const module = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) fail(ErrorCode::unsupported, "cannot load the CUDA kernels: {}", dlerror());
  auto* const entry =
      reinterpret_cast<decltype(&lockstep_device_runtime)>(dlsym(module, "lockstep_device_runtime"));
  Runtime* const runtime = entry == nullptr ? nullptr : entry(runtime_version);
  if (runtime == nullptr) {
    fail(ErrorCode::unsupported, "{} is not the CUDA module of Lockstep {}", file, LOCKSTEP_VERSION);
  }
  int count = 0;
  const Failure failure = runtime->count_devices(&count);
  if (failure != nullptr || count == 0) {
    fail(ErrorCode::unsupported, "the CUDA kernels find no GPU: {}",
         failure != nullptr ? failure : "none is visible");
  }
  return *runtime;
}

}  // namespace

Runtime& loaded_runtime() {
  static Runtime& runtime = load_runtime();
  return runtime;
}

void require(Failure failure, const char* action) {
  if (failure != nullptr) fail(ErrorCode::aborted, "cannot {}: {}", action, failure);
}

Runtime& Gpu::use() const {
  if (ordinal_) require(runtime_->make_current(*ordinal_), "use the GPU");
  return *runtime_;
}

Properties Gpu::properties() const {
  Properties properties{};
  require(use().describe(&properties), "ask about the GPU");
  return properties;
}

int count_gpus() {
  int count = 0;
  require(loaded_runtime().count_devices(&count), "count the GPUs");
  return count;
}

Allocation::Allocation(const Gpu& gpu, std::size_t bytes) : size_(bytes) {
  if (bytes == 0) return;
  void* memory = nullptr;
  if (const Failure failure = gpu.use().allocate(&memory, bytes)) {
    fail(ErrorCode::aborted, "cannot allocate {} on the GPU: {}", format_size(bytes), failure);
  }
  data_ = {static_cast<std::byte*>(memory), {&gpu.runtime()}};
}

}  // namespace lockstep::device
