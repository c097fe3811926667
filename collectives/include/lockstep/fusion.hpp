#pragma once

#include <memory>
#include <vector>

#include <lockstep/communicator.hpp>

namespace lockstep {

/// How tensors are grouped and sent. The same on every rank, but for the stream.
struct BucketOptions {
  /// A bucket takes tensors of one type up to this size. A larger tensor travels alone.
  std::size_t bytes = std::size_t{1} << 20;
  /// Sends each bucket through async() as soon as it may go. False makes blocking calls at the end, which
  /// is faster when no core is spare, and is the only choice when Options::threads is false.
  bool overlap = true;
  /// For device tensors: the cudaStream_t on which they are written. Null is the legacy default stream.
  void* stream = nullptr;
};

/// Reduces many tensors over all ranks with few calls, round after round. Buckets go out in one order on
/// every rank, however their tensors became ready, so list first the tensors that tend to be ready first.
///
/// The tensors are all in host memory, or all on the communicator's GPU, which it then makes the calling
/// thread's current device.
///
/// It borrows the communicator and the tensors, which must outlive it and stay where they are. From the
/// first ready() of a round until wait() returns, make no other call on that communicator. One thread at a
/// time may use it. After an Error other than `invalid_argument` it can only be destroyed, which
/// waits for the buckets in flight.
class LOCKSTEP_API Fusion {
 public:
  /// Collective. Throws `mismatch` unless all ranks list the same counts and types, with the same options.
  Fusion(Communicator& comm, std::vector<Buffer> tensors, Reduction reduction = {},
         BucketOptions options = {});
  Fusion(Fusion&& other) noexcept;
  Fusion& operator=(Fusion&& other) noexcept;
  ~Fusion();

  /// Hands over one tensor, by its place in the list. Leave it untouched until wait() returns.
  void ready(std::size_t tensor);
  /// Collective. Hands over the rest, and returns once every tensor holds its reduction.
  void wait();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep
