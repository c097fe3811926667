#include "suites/conformance/worker/device_buffers.hpp"

#include "collectives/communicator/access.hpp"
#include "lib/aligned_memory.hpp"

namespace lockstep::conformance {

/// Memory grows in such steps, so that few cases allocate.
constexpr std::size_t growth_step = 8 << 20;

void DeviceBuffers::grow(device::Allocation& memory) {
  if (memory.size() >= host_.size()) return;
  memory = {};
  memory = device::Allocation(comm_stream_.gpu(), round_up(host_.size(), growth_step));
}

void DeviceBuffers::begin_case(const Case& c, std::span<std::byte> host) {
  route_ = c.route;
  host_ = host;
  graph_ = nullptr;
  if (uses_stream(route_)) grow(staging_);
  if (!c.shared) {
    grow(plain_);
  } else if (registered_bytes_ < host.size()) {
    registered_ = nullptr;
    registered_bytes_ = round_up(host.size(), growth_step);
    registered_ = comm_stream_.allocate_registered(registered_bytes_, /*is_symmetric=*/false);
  }
  memory_ = c.shared ? registered_.get() : plain_.data();
}

Call DeviceBuffers::on_device(Call call) const {
  if (call.in != nullptr) call.in = memory_ + (call.in - host_.data());
  if (call.out != nullptr) call.out = memory_ + (call.out - host_.data());
  call.memory = Memory::device;
  return call;
}

void DeviceBuffers::upload() {
  const device::Stream& stream = comm_stream_.stream();
  if (route_ == Route::device) return stream.transfer(memory_, host_.data(), host_.size());
  stream.transfer(staging_.data(), host_.data(), host_.size());
  stream.copy(memory_, staging_.data(), host_.size());
}

void DeviceBuffers::enqueue(std::span<const Call> calls, bool as_group) {
  const device::Stream& stream = comm_stream_.stream();
  const auto put = [&] {
    if (as_group) return detail::Access::enqueue(comm_, calls, stream.handle());
    for (const Call& call : calls) detail::Access::enqueue(comm_, {&call, 1}, stream.handle());
  };
  if (route_ == Route::stream) return put();
  if (!graph_) graph_ = stream.capture(put);
  stream.replay(graph_);
}

void DeviceBuffers::download() {
  const device::Stream& stream = comm_stream_.stream();
  if (route_ == Route::device) return stream.transfer(host_.data(), memory_, host_.size());
  stream.copy(staging_.data(), memory_, host_.size());
  comm_stream_.wait();
  stream.transfer(host_.data(), staging_.data(), host_.size());
}

}  // namespace lockstep::conformance
