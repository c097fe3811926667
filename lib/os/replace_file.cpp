#include "lib/os/replace_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"

namespace lockstep {

void replace_file(const std::string& path, std::string_view bytes) {
  const std::string partial = fmt::format("{}.{:08x}.partial", path, std::random_device()());
  const Descriptor file(open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file && write_fully(file.get(), bytes) && fsync(file.get()) == 0 &&
      std::rename(partial.c_str(), path.c_str()) == 0) {
    return;
  }
  const int cause = errno;
  if (file) unlink(partial.c_str());
  fail(ErrorCode::aborted, "cannot write '{}': {}", path, errno_text(cause));
}

}  // namespace lockstep
