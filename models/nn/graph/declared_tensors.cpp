#include "models/nn/graph/declared_tensors.hpp"

#include <functional>
#include <numbers>
#include <numeric>

#include "lib/hash.hpp"

namespace lockstep {
namespace {

/// In (-1, 1), from the low 16 bits.
float uniform(std::uint64_t bits) { return (static_cast<float>(bits & 0xffff) + 0.5F) / 0x8000 - 1; }

/// A sum of four uniform numbers is close to normal, and needs no function whose last bit varies with libm.
float normal(std::uint64_t bits) {
  const float sum = uniform(bits) + uniform(bits >> 16) + uniform(bits >> 32) + uniform(bits >> 48);
  return sum * (std::numbers::sqrt3_v<float> / 2);
}

float draw(Initial initial, std::uint64_t bits) {
  if (initial.kind == Initial::constant) return initial.size;
  return initial.size * (initial.kind == Initial::uniform ? uniform(bits) : normal(bits));
}

}  // namespace

std::size_t DeclaredTensors::add(std::string name, std::vector<std::int64_t> shape, Initial initial) {
  const std::size_t offset = count();
  const auto elements = std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
  table_.push_back({std::move(name), std::move(shape), offset, elements});
  initials_.push_back(initial);
  return offset;
}

void DeclaredTensors::initialise(std::span<float> flat, std::uint64_t seed) const {
  for (std::size_t tensor = 0; tensor < table_.size(); ++tensor) {
    const std::span<float> values = table_[tensor].in(flat);
    const std::uint64_t tensor_seed = fold(seed, tensor);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = draw(initials_[tensor], fold(tensor_seed, i));
  }
}

}  // namespace lockstep
