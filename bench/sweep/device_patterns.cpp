#include "bench/sweep/device_patterns.hpp"

#include <fmt/core.h>

namespace lockstep::bench {

static_assert(ValuePattern::period == device::pattern_period);

DevicePatterns::DevicePatterns(const device::Stream& stream, const ValuePattern& input,
                               const ValuePattern& result)
    : stream_(stream),
      expected_(result),
      input_(stream, input.one_period()),
      result_(stream, result.one_period()),
      verifier_(stream) {}

void DevicePatterns::write(void* data, std::size_t count, std::size_t start) const {
  input_.write(stream_, data, count, start);
}

void DevicePatterns::compare(const void* data, std::size_t count, std::size_t start, std::size_t label) {
  verifier_.compare(result_, data, count, start);
  origins_.push_back({start, label});
}

WrongValues DevicePatterns::finish() {
  const device::Summary summary = verifier_.collect();
  WrongValues wrong{static_cast<std::int64_t>(summary.wrong)};
  for (std::size_t i = 0; i < summary.first.size(); ++i) {
    const device::WrongElement& element = summary.first[i];
    const auto [start, label] = origins_[element.comparison];
    if (i == 0) {
      wrong.first = expected_.describe(label + element.index, element.bits, start + element.index);
    } else if (element.comparison == summary.first.front().comparison) {
      wrong.first += fmt::format("{}{}", i == 1 ? "; also wrong: " : ", ", label + element.index);
    }
  }
  origins_.clear();
  return wrong;
}

}  // namespace lockstep::bench
