// Reduces buckets of device tensors, and scales and compresses them with kernels of its own.
#pragma once

#include <lockstep/fusion.hpp>

#include "collectives/training/comm_stream.hpp"

namespace lockstep {

class DeviceSender {
 public:
  /// Tensors of one type that travel together. Each becomes its reduction.
  using Tensors = std::vector<Buffer>;

  /// Refuses a reduction that does not suit some bucket's type. Later ones may differ from it in scale.
  DeviceSender(Communicator& comm, std::vector<Tensors> buckets, const Reduction& reduction,
               const BucketOptions& options, const CommStream& comm_stream);
  DeviceSender(const DeviceSender&) = delete;
  DeviceSender& operator=(const DeviceSender&) = delete;
  /// Waits for the buckets in flight.
  ~DeviceSender();

  /// The bucket is read after the work that the caller's stream holds by then.
  void send(std::size_t bucket, const Reduction& reduction);
  void wait();

 private:
  void launch(const Tensors& tensors, const Reduction& reduction);

  int ranks_;
  std::vector<Tensors> buckets_;
  CommStream comm_stream_;
  device::Stream callers_;
  bool overlap_;
  /// Buckets follow each other on one stream, so they can all be packed here.
  device::Allocation packed_;
  std::vector<std::pair<std::size_t, Reduction>> deferred_;
  bool in_flight_ = false;
};

}  // namespace lockstep
