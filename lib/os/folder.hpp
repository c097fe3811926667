#pragma once

#include <filesystem>
#include <vector>

namespace lockstep {

/// As much of the folder as can be read: it may be absent, or vanish meanwhile.
inline std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end; entry.increment(error))
    paths.push_back(entry->path());
  return paths;
}

}  // namespace lockstep
