// A network's parameters and buffers in a safetensors file, with PyTorch's names and shapes.
#pragma once

#include <cstdint>
#include <filesystem>

#include "models/nn/network.hpp"

namespace lockstep {

/// Returns BatchNorm's num_batches_tracked, or 0 if the file has none. Refuses a file that is damaged or
/// does not fit the network, naming the cause, and then leaves the network as it was.
std::int64_t load_weights(Network& network, const std::filesystem::path& file);

/// The file appears whole or not at all.
void save_weights(const Network& network, const std::filesystem::path& file, std::int64_t batches_tracked);

}  // namespace lockstep
