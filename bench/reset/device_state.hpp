// The state of the reset benchmark, on the GPU. It is written and verified there.
#pragma once

#include <lockstep/buffer.hpp>

#include "bench/sweep/device_cycle.hpp"

namespace lockstep::bench {

class DeviceState {
 public:
  /// One part of that many bytes; for zero, ResNet-50's tensors.
  DeviceState(int ordinal, std::size_t bytes);

  [[nodiscard]] const std::vector<Buffer>& parts() const { return parts_; }
  void forget() const;
  [[nodiscard]] bool is_sound();

 private:
  /// The legacy default stream, on which an ElasticGroup reads and writes its state.
  device::Stream stream_;
  DeviceCycles cycles_;
  device::Allocation memory_;
  std::vector<Buffer> parts_;
};

/// Of ResNet-50's float32 tensors together.
std::size_t resnet50_bytes();

}  // namespace lockstep::bench
