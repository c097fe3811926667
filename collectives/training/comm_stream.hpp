// A stream that carries a communicator's calls as well as kernels.
#pragma once

#include <lockstep/communicator.hpp>

#include "lib/device/stream.hpp"

namespace lockstep {

/// On a method without streams, such as CUDA-aware MPI, its calls wait for the stream and then block.
class CommStream {
 public:
  /// Throws `unsupported` unless the method takes device buffers and the kernels load. A method that has no
  /// GPU of its own works on `spare_gpu`, or else on the current one.
  explicit CommStream(Communicator& comm, std::optional<int> spare_gpu = std::nullopt);

  /// For the harness, whose ranks share out a host's GPUs where the method does not.
  static CommStream for_worker(Communicator& comm);

  [[nodiscard]] bool has_streams() const { return comm_->device().has_value(); }
  [[nodiscard]] const device::Stream& stream() const { return stream_; }
  [[nodiscard]] const device::Gpu& gpu() const { return stream_.gpu(); }
  /// A cudaStream_t of the caller's on the same GPU.
  [[nodiscard]] device::Stream borrow(void* handle) const;
  /// Only if it has_streams().
  [[nodiscard]] OnStream calls() const { return comm_->on(stream_.handle()); }

  /// Device memory that is registered with the communicator, and must end before it. It is the library's own
  /// kind if it has one, as NCCL's NVLS needs. Collective if it is symmetric.
  [[nodiscard]] std::shared_ptr<std::byte> allocate_registered(std::size_t bytes, bool is_symmetric) const;

  void all_reduce(Buffer data, Op op) const;
  void wait() const;

 private:
  Communicator* comm_;
  device::Stream stream_;
};

}  // namespace lockstep
