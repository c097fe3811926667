#pragma once

#include <span>

#include "models/data/dataset.hpp"
#include "models/data/input_file.hpp"

namespace lockstep {

/// Refuses the file if one of the labels read from it names no class.
inline void check_labels(const InputFile& file, std::span<const std::uint8_t> labels) {
  for (std::size_t sample = 0; sample < labels.size(); ++sample) {
    if (labels[sample] >= dataset_classes) {
      file.reject("sample {} has label {}; labels must be 0 to {}", sample, labels[sample],
                  dataset_classes - 1);
    }
  }
}

}  // namespace lockstep
