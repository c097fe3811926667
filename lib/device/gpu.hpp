// A GPU, and memory on it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "lib/device/runtime.hpp"

namespace lockstep::device {

/// Loads the CUDA module on first use: lockstep/cuda.so, or the file in LOCKSTEP_CUDA_MODULE.
/// Throws `unsupported` if it does not load, or finds no GPU.
Runtime& loaded_runtime();

/// Throws `aborted` with "cannot <action>: <reason>" if there was a failure.
void require(Failure failure, const char* action);

/// A cheap handle. Whatever uses it makes it the calling thread's current device, and leaves it so.
class Gpu {
 public:
  /// Without an ordinal, whichever device is current at each use.
  explicit Gpu(std::optional<int> ordinal, Runtime& runtime = loaded_runtime())
      : runtime_(&runtime), ordinal_(ordinal) {}

  [[nodiscard]] Runtime& use() const;
  /// For releasing, which must not throw and works on any current device.
  [[nodiscard]] Runtime& runtime() const noexcept { return *runtime_; }
  [[nodiscard]] std::optional<int> ordinal() const { return ordinal_; }
  [[nodiscard]] Properties properties() const;

 private:
  Runtime* runtime_;
  std::optional<int> ordinal_;
};

/// The GPUs that this process can see: at least one.
int count_gpus();

/// Uninitialised device memory, aligned to 256 bytes. Releasing it waits for all the GPU's work, so a
/// collective that cannot finish must have been aborted by then.
class Allocation {
 public:
  Allocation() = default;
  Allocation(const Gpu& gpu, std::size_t bytes);

  [[nodiscard]] std::byte* data() const { return data_.get(); }
  [[nodiscard]] std::size_t size() const { return data_ ? size_ : 0; }
  [[nodiscard]] Buffer buffer() const { return {data(), size(), DataType::uint8, Memory::device}; }

 private:
  struct Release {
    void operator()(std::byte* data) const { runtime->release(data); }
    Runtime* runtime;
  };
  std::unique_ptr<std::byte, Release> data_{nullptr, {nullptr}};
  std::size_t size_ = 0;
};

}  // namespace lockstep::device
