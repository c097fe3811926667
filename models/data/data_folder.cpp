#include "models/data/data_folder.hpp"

#include <algorithm>
#include <cctype>
#include <tuple>

#include "lib/fail.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr int max_depth = 2;

/// Starts with a separator, so that a name matches only from the start of a word.
std::string plain_spelling(const std::string& name) {
  std::string plain = "-";
  for (const char letter : name) {
    const bool separator = letter == '.' || letter == '_';
    plain += separator ? '-' : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  if (plain.ends_with("-gz")) plain.resize(plain.size() - 3);
  return plain;
}

}  // namespace

DataFolder::DataFolder(fs::path folder) : folder_(std::move(folder)) {
  std::error_code error;
  const fs::directory_iterator probe(folder_, error);
  if (error) refuse("{}: cannot be read as a data folder: {}", folder_.string(), error.message());
  list(folder_, 0);
  std::ranges::sort(files_, [](const File& a, const File& b) {
    return std::tie(a.depth, a.path) < std::tie(b.depth, b.path);
  });
}

void DataFolder::list(const fs::path& folder, int depth) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (name.starts_with('.')) continue;  // macOS leaves a "._NAME" beside each file.
    std::error_code dangling;
    if (!entry->is_directory(dangling)) {
      files_.push_back({entry->path(), plain_spelling(name), depth});
    } else if (depth < max_depth) {
      list(entry->path(), depth + 1);
    }
  }
}

std::vector<DataFolder::File> DataFolder::matches(const Names& names) const {
  std::vector<File> found;
  for (const File& file : files_) {
    if (!found.empty() && file.depth > found.front().depth) break;
    const auto fits = [&](const std::string& name) { return file.spelling.ends_with(plain_spelling(name)); };
    if (std::ranges::any_of(names, fits)) found.push_back(file);
  }
  return found;
}

fs::path DataFolder::find(const Names& names) const {
  const std::vector<File> found = matches(names);
  if (found.empty()) refuse("{}: is missing (with or without .gz)", (folder_ / names.front()).string());
  const File& first = found.front();
  for (const File& other : found) {
    if (other.spelling != first.spelling || other.path.parent_path() != first.path.parent_path()) {
      refuse("{}: holds more than one dataset ({} and {}); give a folder with one", folder_.string(),
             first.path.string(), other.path.string());
    }
  }
  return first.path;
}

}  // namespace lockstep
