#include "bench/sweep/device_cycle.hpp"

#include <fmt/core.h>

namespace lockstep::bench {

static_assert(Cycle::period == device::pattern_period);

DeviceCycles::DeviceCycles(const device::Stream& stream, const Cycle& input, const Cycle& result)
    : stream_(stream),
      expected_(result),
      input_(stream, input.one_period()),
      result_(stream, result.one_period()),
      verifier_(stream) {}

void DeviceCycles::write(void* data, std::size_t count, std::size_t start) const {
  input_.write(stream_, data, count, start);
}

void DeviceCycles::compare(const void* data, std::size_t count, std::size_t start, std::size_t label) {
  verifier_.compare(result_, data, count, start);
  origins_.push_back({start, label});
}

WrongValues DeviceCycles::finish() {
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
