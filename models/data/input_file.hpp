#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "lib/fail.hpp"

struct gzFile_s;

namespace lockstep {

/// The most that is read from one file, once unpacked.
inline constexpr std::uint64_t max_file_bytes = std::uint64_t{4} << 30;

/// A user's file, gzipped or not whatever its name says. Every refusal starts with its path.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  /// Fewer than `bytes` come back only if the file ends. Memory grows with what arrives, so `bytes` may be a
  /// header's claim.
  std::vector<std::uint8_t> read(std::uint64_t bytes);
  /// Also makes zlib verify the checksum.
  bool at_end() { return read(1).empty(); }

  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) const {
    refuse("{}: {}", path_, fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  void check_stream() const;

  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
};

}  // namespace lockstep
