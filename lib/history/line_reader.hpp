#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep::history {

/// Reads a file a line at a time. It holds no descriptor between calls, so that the files of thousands of
/// ranks can be read side by side.
class LineReader {
 public:
  LineReader(std::string path, std::size_t longest_line)
      : path_(std::move(path)), longest_line_(longest_line) {}

  /// Without its end, and valid until the next call. Refuses an unreadable file and a line that is too long.
  std::optional<std::string_view> next();

  [[nodiscard]] const std::string& path() const { return path_; }
  /// Of the last line returned, from 1.
  [[nodiscard]] std::int64_t number() const { return number_; }

 private:
  /// False at the end of the file.
  bool read_more();

  std::string path_;
  std::size_t longest_line_;
  std::string buffer_;
  std::size_t used_ = 0;
  std::int64_t offset_ = 0;
  std::int64_t number_ = 0;
};

}  // namespace lockstep::history
