// Labelled images, held in memory at one byte a value.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "models/data/batch.hpp"

namespace lockstep {

/// One part of a dataset.
struct Samples {
  ImageShape shape;
  std::vector<std::uint8_t> pixels;  ///< [sample][channel][row][column]
  std::vector<std::uint8_t> labels;

  [[nodiscard]] std::size_t size() const { return labels.size(); }
  /// Makes `batch` hold these samples, in this order, with pixels scaled to [0, 1].
  void fill(std::span<const std::size_t> indices, Batch& batch) const;
};

inline constexpr int dataset_classes = 10;

struct Dataset {
  std::string name;  ///< For results: the folder, or "synthetic".
  int classes = dataset_classes;
  Samples train;
  Samples test;  ///< Of the same shape as `train`.
};

/// Reads a folder of MNIST-format or CIFAR-10 binary files. Refuses a bad one, naming the file and the cause.
Dataset load_dataset(const std::filesystem::path& folder);

struct SyntheticOptions {
  ImageShape shape;
  std::size_t train_samples = 8192;
  std::size_t test_samples = 1024;
  std::uint64_t seed = 0;
};

/// Ten classes, each a pattern under noise. The same on every machine, and learnable in tens of steps.
Dataset synthetic_dataset(const SyntheticOptions& options = {});

}  // namespace lockstep
