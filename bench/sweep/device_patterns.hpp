// A ValuePattern that is written and compared on the device.
#pragma once

#include "bench/sweep/pattern.hpp"
#include "lib/device/pattern.hpp"

namespace lockstep::bench {

/// One pattern for inputs and one for their result. Only finish() waits.
class DevicePatterns {
 public:
  DevicePatterns(const device::Stream& stream, const ValuePattern& input, const ValuePattern& result);

  /// As ValuePattern's.
  void write(void* data, std::size_t count, std::size_t start) const;
  void compare(const void* data, std::size_t count, std::size_t start, std::size_t label = 0);
  /// What the comparisons since the last call found.
  WrongValues finish();

 private:
  struct Origin {
    std::size_t start;
    std::size_t label;
  };

  device::Stream stream_;
  ValuePattern expected_;
  device::Pattern input_;
  device::Pattern result_;
  device::Verifier verifier_;
  std::vector<Origin> origins_;
};

}  // namespace lockstep::bench
