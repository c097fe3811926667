#pragma once

#include <lockstep/buffer.hpp>

#include "bench/sweep/device_patterns.hpp"

namespace lockstep::bench {

/// The state of the reset benchmark, on the GPU. It is written and verified there.
class DeviceState {
 public:
  /// One part of that many bytes; for zero, ResNet-50's tensors.
  DeviceState(int ordinal, std::size_t bytes);

  [[nodiscard]] const std::vector<Buffer>& parts() const { return parts_; }
  void clear() const;
  [[nodiscard]] bool is_intact();

 private:
  /// The legacy default stream, on which an ElasticGroup reads and writes its state.
  device::Stream stream_;
  DevicePatterns patterns_;
  device::Allocation memory_;
  std::vector<Buffer> parts_;
};

}  // namespace lockstep::bench
