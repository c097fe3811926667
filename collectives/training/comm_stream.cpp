#include "collectives/training/comm_stream.hpp"

#include "collectives/communicator/access.hpp"
#include "lib/fail.hpp"

namespace lockstep {
namespace {

void require_device_buffers(const Communicator& comm) {
  if (detail::Access::engine(comm).info().takes_device_buffers) return;
  fail(ErrorCode::unsupported, "method '{}' takes no device buffers; copy them to the host, or use nccl",
       comm.method());
}

device::Gpu gpu_of(const Communicator& comm, std::optional<int> spare) {
  require_device_buffers(comm);
  return device::Gpu(comm.device() ? comm.device() : spare);
}

}  // namespace

// The stream's own timeout bounds only waits that involve no peer.
CommStream::CommStream(Communicator& comm, std::optional<int> spare_gpu)
    : comm_(&comm), stream_(gpu_of(comm, spare_gpu), default_timeout) {}

CommStream CommStream::for_worker(Communicator& comm) {
  require_device_buffers(comm);
  return CommStream(comm, comm.rank() % device::count_gpus());
}

device::Stream CommStream::borrow(void* handle) const { return {gpu(), handle, default_timeout}; }

std::shared_ptr<std::byte> CommStream::allocate_registered(std::size_t bytes, bool is_symmetric) const {
  if (const auto own = detail::Access::allocate_buffer(*comm_, bytes, is_symmetric))
    return std::static_pointer_cast<std::byte>(own);
  struct Registered {
    device::Allocation memory;
    Registration registration;
  };
  const auto ordinary = std::make_shared<Registered>();
  ordinary->memory = device::Allocation(gpu(), bytes);
  ordinary->registration = comm_->register_buffer(ordinary->memory.buffer());
  return {ordinary, ordinary->memory.data()};
}

void CommStream::all_reduce(Buffer data, Op op) const {
  if (has_streams()) return calls().all_reduce(data, op);
  stream_.wait();
  comm_->all_reduce(data, op);
}

void CommStream::wait() const { has_streams() ? calls().synchronize() : stream_.wait(); }

}  // namespace lockstep
