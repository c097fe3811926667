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

MemoryFile MemoryFile::open(int rank, int pid, int fd) {
  const std::string path = fmt::format("/proc/{}/fd/{}", pid, fd);
  std::string target(64, '\0');
  // The number may by now stand for some other file, which must not be resized.
  const bool is_there = readlink(path.c_str(), target.data(), target.size()) > 0;
  if (is_there ? !target.starts_with("/memfd:lockstep") : errno == ENOENT) {
    blame(rank, ErrorCode::peer_lost, "rank {} (process {}) died or left before sharing its memory", rank,
          pid);
  }
  Descriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file) {
    fail(ErrorCode::aborted, "cannot open rank {}'s shared memory at {}: {}; the method tcp does without it",
         rank, path, errno_text(errno));
  }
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
