// A case's memory on the device, guards and all. The inputs are written and the outputs judged on the host,
// so a result owes nothing to our kernels.
#pragma once

#include "collectives/engines/call.hpp"
#include "collectives/training/comm_stream.hpp"
#include "suites/conformance/cases/case.hpp"

namespace lockstep::conformance {

/// Copies a case's memory to the device and back, and points its calls at the copy.
class DeviceBuffers {
 public:
  /// Throws `unsupported` if there can be no device buffers.
  explicit DeviceBuffers(Communicator& comm) : comm_(comm), comm_stream_(CommStream::for_worker(comm)) {}

  /// Begins a case whose buffers lie in `host`, which is as long on every rank.
  void begin_case(const Case& c, std::span<std::byte> host);
  [[nodiscard]] Call on_device(Call call) const;

  void upload();
  /// Within a case, a graph is captured once: later calls must be the same.
  void enqueue(std::span<const Call> calls, bool as_group);
  void download();

 private:
  void grow(device::Allocation& memory);

  Communicator& comm_;
  CommStream comm_stream_;
  device::Allocation plain_;
  std::shared_ptr<std::byte> registered_;
  std::size_t registered_bytes_ = 0;
  /// On a stream, data passes through here, so a call that does not keep the stream's order gets it wrong.
  device::Allocation staging_;
  device::Graph graph_;

  Route route_ = Route::device;
  std::span<std::byte> host_;
  std::byte* memory_ = nullptr;
};

}  // namespace lockstep::conformance
