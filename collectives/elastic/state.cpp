#include "collectives/elastic/state.hpp"

#include <algorithm>

#include "lib/aligned_memory.hpp"
#include "lib/fail.hpp"
#include "lib/hash.hpp"
#include "lib/milestone.hpp"

namespace lockstep::elastic {

void State::add(const std::string& name, Buffer part) {
  if (part.data() == nullptr && part.count() != 0) refuse("the state '{}' is a null pointer", name);
  parts_.emplace_back(part.data(), part.bytes(), DataType::uint8);
  bytes_ += part.bytes();
  layout_ = digest(name.data(), name.size(), fold(layout_, part.count(), part.type()));
}

bool State::end_step() {
  if (++steps_ % interval_ != 0) return false;
  commit();
  return true;
}

void State::commit() {
  committed_ = steps_;
  if (interval_ == 1) return;
  snapshot_.resize(bytes_);
  std::byte* next = snapshot_.data();
  for (const Buffer& part : parts_)
    next = std::copy_n(static_cast<const std::byte*>(part.data()), part.count(), next);
}

void State::restore() {
  if (interval_ > 1 && committed_ != stateless) copy_from(snapshot_.data());
  steps_ = committed_;
}

void State::copy_from(const std::byte* packed) {
  for (const Buffer& part : parts_) {
    std::copy_n(packed, part.count(), static_cast<std::byte*>(part.data()));
    packed += part.count();
  }
}

void State::sync(Communicator& comm, const Generation& generation) {
  if (!generation.needs_transfer) return;
  std::uint64_t layout = layout_;
  comm.broadcast(Buffer(&layout, 1), generation.source);
  if (layout != layout_) {
    refuse(
        "this worker's state differs from the job's in its names, types or sizes, or in the commit interval");
  }

  const bool is_source = comm.rank() == generation.source;
  const AlignedMemory spare(is_source ? 0 : bytes_);
  std::size_t offset = 0;
  for (const Buffer& part : parts_) {
    comm.broadcast(is_source ? part : Buffer(spare.data() + offset, part.count()), generation.source);
    offset += part.count();
    pass_milestone(Milestone::in_transfer);
  }
  if (!is_source) copy_from(spare.data());
  steps_ = std::max<std::int64_t>(generation.steps, 0);
  commit();
}

}  // namespace lockstep::elastic
