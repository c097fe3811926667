#include "models/data/input_file.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>

namespace lockstep {
namespace {

constexpr std::uint64_t chunk_bytes = 1 << 20;

}  // namespace

InputFile::InputFile(const std::filesystem::path& path) : path_(path.string()), stream_(nullptr, gzclose) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) reject("cannot be opened: {}", error.message());
  // Opening a pipe could wait for ever.
  if (!is_regular_file(status)) reject("is {}", is_directory(status) ? "a folder" : "not a regular file");
  stream_.reset(gzopen(path_.c_str(), "rbe"));
  if (!stream_) reject("cannot be opened: {}", errno_text(errno));
}

std::vector<std::uint8_t> InputFile::read(std::uint64_t bytes) {
  std::vector<std::uint8_t> data;
  while (data.size() < bytes) {
    const std::size_t before = data.size();
    const auto wanted = static_cast<unsigned>(std::min(chunk_bytes, bytes - before));
    data.resize(before + wanted);
    const int got = gzread(stream_.get(), data.data() + before, wanted);
    check_stream();
    if (got < static_cast<int>(wanted)) {
      data.resize(before + got);
      // After a large read zlib can stop at the file's end without missing the checksum. A second try does.
      char beyond = 0;
      gzclearerr(stream_.get());
      gzread(stream_.get(), &beyond, 1);
      check_stream();
      break;
    }
  }
  return data;
}

void InputFile::check_stream() const {
  int code = Z_OK;
  gzerror(stream_.get(), &code);
  if (code == Z_BUF_ERROR) reject("is cut off: its gzip stream ends early");
  if (code == Z_ERRNO) reject("cannot be read: {}", errno_text(errno));
  if (code != Z_OK) reject("is damaged: its gzip stream does not unpack");
}

}  // namespace lockstep
