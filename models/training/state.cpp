#include "models/training/state.hpp"

#include <fmt/core.h>

#include <numeric>

#include "lib/hash.hpp"

namespace lockstep {
namespace {

std::uint64_t digest_of(std::span<const float> values) { return digest(values.data(), values.size_bytes()); }

}  // namespace

std::uint64_t StateDigests::model() const {
  return std::accumulate(parts.begin(), parts.end() - 1, std::uint64_t{0}, fold<std::uint64_t>);
}

StateDigests digest_state(const TrainingState& state, bool with_optimizer) {
  const Network& network = state.network;
  StateDigests digests;
  for (const NamedTensor& tensor : network.parameter_tensors()) {
    digests.parts.push_back(digest_of(tensor.in(network.parameters())));
  }
  for (const NamedTensor& tensor : network.buffer_tensors()) {
    digests.parts.push_back(digest_of(tensor.in(network.buffers())));
  }
  digests.parts.push_back(with_optimizer ? digest_of(state.optimizer.moments()) : 0);
  return digests;
}

std::vector<std::string> digest_part_names(const Network& network) {
  std::vector<std::string> names;
  for (const NamedTensor& tensor : network.parameter_tensors()) names.push_back(tensor.name);
  for (const NamedTensor& tensor : network.buffer_tensors()) names.push_back(tensor.name);
  names.emplace_back("the optimizer's state");
  return names;
}

std::string digest_text(std::uint64_t digest) { return fmt::format("{:016x}", digest); }

}  // namespace lockstep
