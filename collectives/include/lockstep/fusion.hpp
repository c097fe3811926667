#pragma once

#include <lockstep/communicator.hpp>

namespace lockstep {

/// How tensors are grouped and sent. The same on every rank.
struct BucketOptions {
  /// A bucket takes tensors of one type up to this size. A larger tensor travels alone.
  std::size_t bytes = std::size_t{1} << 20;
  /// Sends each bucket through async() as soon as it may go. False makes blocking calls at the end, which
  /// is faster when no core is spare, and is the only choice when Options::threads is false.
  bool overlap = true;
};

}  // namespace lockstep
