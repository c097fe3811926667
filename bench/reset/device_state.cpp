#include "bench/reset/device_state.hpp"

#include <numeric>

#include "bench/workloads/workloads.hpp"
#include "collectives/engines/engine.hpp"

namespace lockstep::bench {

DeviceState::DeviceState(int ordinal, std::size_t bytes)
    : stream_(device::Gpu(ordinal), nullptr, default_timeout),
      patterns_(stream_, ValuePattern::of_bits(DataType::uint8), ValuePattern::of_bits(DataType::uint8)),
      memory_(stream_.gpu(), bytes != 0 ? bytes : resnet50_bytes()) {
  patterns_.write(memory_.data(), memory_.size(), 0);
  if (bytes != 0) {
    parts_.push_back(memory_.buffer());
    return;
  }
  auto* next = reinterpret_cast<float*>(memory_.data());
  for (const std::size_t size : resnet50_tensors())
    parts_.emplace_back(std::exchange(next, next + size), size, Memory::device);
}

void DeviceState::clear() const { stream_.zero(memory_.data(), memory_.size()); }

bool DeviceState::is_intact() {
  patterns_.compare(memory_.data(), memory_.size(), 0);
  return patterns_.finish().count == 0;
}

std::size_t resnet50_bytes() {
  const std::vector<std::size_t> sizes = resnet50_tensors();
  return sizeof(float) * std::accumulate(sizes.begin(), sizes.end(), std::size_t{0});
}

}  // namespace lockstep::bench
