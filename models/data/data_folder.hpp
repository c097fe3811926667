#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lockstep {

/// Finds a dataset's files under the names and in the subfolders that downloads and unpackers give them.
///
/// A name matches in either case, with any of ".-_" between its words, with or without ".gz", and after a
/// prefix such as "emnist-digits-". The match nearest the top wins, down to two subfolders.
class DataFolder {
 public:
  /// The usual name of one file, then its alternatives.
  using Names = std::vector<std::string>;

  explicit DataFolder(std::filesystem::path folder);

  [[nodiscard]] bool has(const Names& names) const { return !matches(names).empty(); }
  /// Refuses if the file is missing, or if files of several datasets match.
  [[nodiscard]] std::filesystem::path find(const Names& names) const;

 private:
  struct File {
    std::filesystem::path path;
    std::string spelling;
    int depth = 0;
  };
  void list(const std::filesystem::path& folder, int depth);
  [[nodiscard]] std::vector<File> matches(const Names& names) const;

  std::filesystem::path folder_;
  std::vector<File> files_;
};

}  // namespace lockstep
