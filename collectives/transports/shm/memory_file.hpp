#pragma once

#include <memory>

#include "lib/os/descriptor.hpp"

namespace lockstep {

/// Shared memory without a name: it ends with its last user, however that ends, and /dev/shm has no part in
/// it.
class MemoryFile {
 public:
  static MemoryFile create();
  /// One that another rank made.
  explicit MemoryFile(Descriptor file) : file_(std::move(file)) {}

  [[nodiscard]] int fd() const { return file_.get(); }

  /// Gives it a size, which all users must agree on, and maps it. The mapping may outlive this.
  [[nodiscard]] std::shared_ptr<std::byte> map(std::size_t bytes) const;
  /// Backs a part with memory now, so that a shortage is an error here and not a SIGBUS later.
  void commit(std::size_t offset, std::size_t bytes) const;

 private:
  Descriptor file_;
};

}  // namespace lockstep
