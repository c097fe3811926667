#pragma once

#include "models/data/dataset.hpp"
#include "models/data/input_file.hpp"

namespace lockstep {

/// Refuses the file if a label read from it names no class.
inline void check_label(const InputFile& file, std::size_t sample, std::uint8_t label) {
  if (label >= dataset_classes) {
    file.reject("sample {} has label {}; labels must be 0 to {}", sample, label, dataset_classes - 1);
  }
}

}  // namespace lockstep
