// Each class lights its own third of a grid of cells. A sample flips a tenth of them and adds noise.
#include "lib/hash.hpp"
#include "models/data/dataset.hpp"

namespace lockstep {
namespace {

constexpr int cell_side = 4;
constexpr unsigned lit_level = 160;
constexpr unsigned noise_levels = 64;

void draw(ImageShape shape, std::uint64_t class_seed, std::uint64_t sample_seed,
          std::vector<std::uint8_t>& pixels) {
  for (int channel = 0; channel < shape.channels; ++channel) {
    for (int row = 0; row < shape.height; ++row) {
      std::uint64_t noise = 0;
      bool lit = false;
      for (int column = 0; column < shape.width; ++column, noise >>= 8) {
        if (column % cell_side == 0) {
          const std::uint64_t cell = fold(channel, row / cell_side, column);
          lit = (fold(class_seed, cell) % 3 == 0) != (fold(sample_seed, cell) % 10 == 0);
          noise = fold(sample_seed, cell, row);
        }
        pixels.push_back(static_cast<std::uint8_t>((lit ? lit_level : 0) + noise % noise_levels));
      }
    }
  }
}

Samples draw_part(const SyntheticOptions& options, int part, std::size_t count) {
  Samples samples{.shape = options.shape};
  samples.pixels.reserve(count * options.shape.size());
  for (std::size_t index = 0; index < count; ++index) {
    const std::uint64_t sample_seed = fold(options.seed, part, index);
    const auto label = static_cast<std::uint8_t>(sample_seed % dataset_classes);
    samples.labels.push_back(label);
    draw(options.shape, fold(options.seed, label), sample_seed, samples.pixels);
  }
  return samples;
}

}  // namespace

Dataset synthetic_dataset(const SyntheticOptions& options) {
  return {.name = "synthetic",
          .train = draw_part(options, 0, options.train_samples),
          .test = draw_part(options, 1, options.test_samples)};
}

}  // namespace lockstep
