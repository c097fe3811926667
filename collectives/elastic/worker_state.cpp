#include "collectives/elastic/worker_state.hpp"

#include <algorithm>

#include "collectives/engines/engine.hpp"
#include "lib/device/stream.hpp"
#include "lib/fail.hpp"
#include "lib/hash.hpp"
#include "lib/milestone.hpp"

namespace lockstep::elastic {

void WorkerState::add(const std::string& name, Buffer part) {
  if (part.data() == nullptr && part.count() != 0) refuse("the state '{}' is a null pointer", name);
  parts_.emplace_back(part.data(), part.bytes(), DataType::uint8, part.memory());
  layout_ = digest(name.data(), name.size(), fold(layout_, part.count(), part.type(), part.memory()));
}

void WorkerState::add(const std::string& name, SerializedPart part) {
  if (!part.save || !part.load)
    refuse("the state '{}' needs a function to save it, and one to load it", name);
  serialized_.push_back(std::move(part));
  layout_ = digest(name.data(), name.size(), layout_);
}

bool WorkerState::end_step() {
  if (++steps_ % interval_ != 0) return false;
  commit();
  return true;
}

void WorkerState::commit() {
  committed_ = steps_;
  if (interval_ == 1) return;
  if (snapshot_.parts.empty()) snapshot_ = make_image();
  copy(snapshot_.parts, parts_);
  for (SerializedPart& part : serialized_) part.snapshot = part.save();
}

void WorkerState::restore() {
  if (interval_ > 1 && committed_ != stateless) {
    copy(parts_, snapshot_.parts);
    for (const SerializedPart& part : serialized_) part.load(part.snapshot);
  }
  steps_ = committed_;
}

WorkerState::Image WorkerState::make_image() const {
  std::size_t host_bytes = 0;
  std::size_t device_bytes = 0;
  for (const Buffer& part : parts_)
    (part.memory() == Memory::host ? host_bytes : device_bytes) += round_up(part.count(), cache_line);
  Image image{AlignedMemory(host_bytes)};
  if (device_bytes != 0) image.on_device = device::Allocation(device::Gpu(gpu_), device_bytes);
  std::byte* host_next = image.on_host.data();
  std::byte* device_next = image.on_device.data();
  for (const Buffer& part : parts_) {
    std::byte*& next = part.memory() == Memory::host ? host_next : device_next;
    image.parts.emplace_back(next, part.count(), part.memory());
    next += round_up(part.count(), cache_line);
  }
  return image;
}

void WorkerState::copy(const std::vector<Buffer>& to, const std::vector<Buffer>& from) const {
  std::optional<device::Stream> stream;
  for (std::size_t i = 0; i < from.size(); ++i) {
    if (from[i].memory() == Memory::host) {
      std::copy_n(static_cast<const std::byte*>(from[i].data()), from[i].count(),
                  static_cast<std::byte*>(to[i].data()));
      continue;
    }
    if (!stream) stream.emplace(device::Gpu(gpu_), nullptr, default_timeout);
    stream->copy(to[i].data(), from[i].data(), from[i].count());
  }
  if (stream) stream->wait();
}

void WorkerState::sync(Communicator& comm, const Generation& generation) {
  gpu_ = comm.device();
  if (!generation.needs_transfer) return;
  std::uint64_t layout = layout_;
  comm.broadcast(Buffer(&layout, 1), generation.source);
  if (layout != layout_) {
    refuse(
        "this worker's state differs from the job's in its names, types, sizes or memory, or in the commit "
        "interval");
  }

  const bool is_source = comm.rank() == generation.source;
  const Image spare = is_source ? Image() : make_image();
  for (const Buffer& part : is_source ? parts_ : spare.parts) {
    comm.broadcast(part, generation.source);
    pass_milestone(Milestone::in_transfer);
  }
  std::vector<std::string> received;
  for (const SerializedPart& part : serialized_) {
    std::string& bytes = received.emplace_back(is_source ? part.save() : "");
    std::uint64_t length = bytes.size();
    comm.broadcast(Buffer(&length, 1), generation.source);
    bytes.resize(length);
    comm.broadcast(Buffer(bytes.data(), bytes.size(), DataType::uint8), generation.source);
    pass_milestone(Milestone::in_transfer);
  }
  if (!is_source) {
    copy(parts_, spare.parts);
    for (std::size_t i = 0; i < received.size(); ++i) serialized_[i].load(received[i]);
  }
  steps_ = std::max<std::int64_t>(generation.steps, 0);
  commit();
}

}  // namespace lockstep::elastic
