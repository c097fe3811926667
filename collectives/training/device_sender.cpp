#include "collectives/training/device_sender.hpp"

#include "collectives/communicator/arguments.hpp"
#include "lib/device/kernels.hpp"
#include "lib/fail.hpp"
#include "lib/names.hpp"

namespace lockstep {
namespace {

/// A tensor that travels alone and unchanged is reduced where it lies.
bool needs_packing(const DeviceSender::Tensors& tensors, const Reduction& reduction) {
  return tensors.size() > 1 || has_scales(reduction) || reduction.compression != Compression::none;
}

}  // namespace

DeviceSender::DeviceSender(Communicator& comm, std::vector<Tensors> buckets, const Reduction& reduction,
                           const BucketOptions& options, const CommStream& comm_stream)
    : ranks_(comm.size()),
      buckets_(std::move(buckets)),
      comm_stream_(comm_stream),
      callers_(comm_stream.borrow(options.stream)),
      overlap_(options.overlap && comm_stream.has_streams()) {
  std::size_t most_bytes = 0;
  for (Tensors& tensors : buckets_) {
    std::erase_if(tensors, [](const Buffer& tensor) { return tensor.count() == 0; });
    std::size_t bytes = 0;
    for (const Buffer& tensor : tensors) {
      if (const auto problem = detail::reduction_problem(reduction, tensor.type())) refuse("{}", *problem);
      bytes += tensor.count() * size_of(wire_type(tensor.type(), reduction));
    }
    if (needs_packing(tensors, reduction)) most_bytes = std::max(most_bytes, bytes);
  }
  packed_ = device::Allocation(comm_stream.gpu(), most_bytes);
}

DeviceSender::~DeviceSender() {
  try {
    if (in_flight_) comm_stream_.wait();
  } catch (const Error&) {
    // The communicator's next call throws it.
  }
}

void DeviceSender::send(std::size_t bucket, const Reduction& reduction) {
  if (!overlap_) return void(deferred_.emplace_back(bucket, reduction));
  comm_stream_.stream().follow(callers_);
  launch(buckets_[bucket], reduction);
}

void DeviceSender::wait() {
  comm_stream_.stream().follow(callers_);
  for (const auto& [bucket, reduction] : std::exchange(deferred_, {})) launch(buckets_[bucket], reduction);
  in_flight_ = false;
  comm_stream_.wait();
}

void DeviceSender::launch(const Tensors& tensors, const Reduction& reduction) {
  if (tensors.empty()) return;
  in_flight_ = true;
  if (!needs_packing(tensors, reduction)) return comm_stream_.all_reduce(tensors.front(), reduction.op);

  const DataType type = tensors.front().type();
  const DataType wire = wire_type(type, reduction);
  std::vector<device::Move> packing;
  std::vector<device::Move> unpacking;
  std::size_t count = 0;
  for (const Buffer& tensor : tensors) {
    std::byte* const place = packed_.data() + count * size_of(wire);
    packing.push_back({place, tensor.data(), tensor.count()});
    unpacking.push_back({tensor.data(), place, tensor.count()});
    count += tensor.count();
  }
  // As on the host, a compressed average divides first, because its partial sums are narrow too.
  const bool divides = wire != type && reduction.op == Op::average;
  device::convert(comm_stream_.stream(), packing, wire, type,
                  divides ? reduction.prescale / ranks_ : reduction.prescale);
  comm_stream_.all_reduce({packed_.data(), count, wire, Memory::device}, divides ? Op::sum : reduction.op);
  device::convert(comm_stream_.stream(), unpacking, type, wire, reduction.postscale);
}

}  // namespace lockstep
