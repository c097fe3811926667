#include "bench/reset/device_state.hpp"

#include "bench/workloads/workloads.hpp"
#include "collectives/engines/engine.hpp"

namespace lockstep::bench {

DeviceState::DeviceState(int ordinal, std::size_t bytes)
    : stream_(device::Gpu(ordinal), nullptr, default_timeout),
      patterns_(stream_, ValuePattern::of_bits(DataType::uint8), ValuePattern::of_bits(DataType::uint8)),
      memory_(stream_.gpu(), bytes != 0 ? bytes : resnet50_bytes()),
      parts_(bytes != 0 ? std::vector{memory_.buffer()}
                        : tensors_at(memory_.data(), resnet50_tensors(), Memory::device)) {
  patterns_.write(memory_.data(), memory_.size(), 0);
}

void DeviceState::clear() const { stream_.zero(memory_.data(), memory_.size()); }

bool DeviceState::is_intact() {
  patterns_.compare(memory_.data(), memory_.size(), 0);
  return patterns_.finish().count == 0;
}

}  // namespace lockstep::bench
