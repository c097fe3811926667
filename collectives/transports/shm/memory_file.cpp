#include "collectives/transports/shm/memory_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep {

MemoryFile MemoryFile::create() {
  Descriptor file(memfd_create("lockstep", MFD_CLOEXEC));
  if (!file) fail_system("create shared memory");
  return MemoryFile(std::move(file));
}

std::shared_ptr<std::byte> MemoryFile::map(std::size_t bytes) const {
  rlimit limit{};
  // Past this limit, ftruncate would raise SIGXFSZ.
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes) {
    fail(ErrorCode::aborted, "shared memory needs {}, but the file size limit (ulimit -f) is {}",
         format_size(bytes), format_size(limit.rlim_cur));
  }
  if (ftruncate(fd(), static_cast<off_t>(bytes)) != 0) fail_system("size shared memory");
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd(), 0);
  if (memory == MAP_FAILED) fail_system("map shared memory");
  return {static_cast<std::byte*>(memory), [bytes](std::byte* address) { munmap(address, bytes); }};
}

void MemoryFile::commit(std::size_t offset, std::size_t bytes) const {
  while (fallocate(fd(), 0, static_cast<off_t>(offset), static_cast<off_t>(bytes)) != 0) {
    if (errno == EOPNOTSUPP) return;
    if (errno != EINTR)
      fail(ErrorCode::aborted, "cannot get {} of shared memory: {}", format_size(bytes), errno_text(errno));
  }
}

}  // namespace lockstep
