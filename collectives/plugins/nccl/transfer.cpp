#include "transfer.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace lockstep::plugins::nccl {
namespace {

/// Where a call's buffers lie in its copy.
struct Layout {
  std::size_t in_bytes = 0;
  std::size_t out_bytes = 0;
  std::size_t in = 0;
  std::size_t out = 0;

  [[nodiscard]] std::size_t end() const { return std::max(in + in_bytes, out + out_bytes); }
};

/// A call that is in place stays so, where NCCL can make it so.
Layout layout_of(const lockstep_call& call, RankAndSize place) {
  constexpr std::size_t alignment = 256;
  Layout layout{input_bytes(call, place), output_bytes(call, place)};
  const CUdeviceptr in = address_of(call.in);
  const CUdeviceptr out = address_of(call.out);
  const bool overlap = layout.in_bytes != 0 && layout.out_bytes != 0 && in < out + layout.out_bytes &&
                       out < in + layout.in_bytes;
  if (overlap && !needs_copy_of_input(call, place)) {
    layout.in = in - std::min(in, out);
    layout.out = out - std::min(in, out);
  } else {
    layout.out = (layout.in_bytes + alignment - 1) / alignment * alignment;
  }
  return layout;
}

}  // namespace

std::size_t Transfer::room_for(const lockstep_call& call, RankAndSize place) {
  constexpr std::size_t least = 4096;
  const std::size_t bytes = call.memory == LOCKSTEP_HOST_MEMORY ? layout_of(call, place).end() : 0;
  // Few sizes, so that transfers are used again.
  return bytes == 0 ? 0 : std::bit_ceil(std::max(bytes, least));
}

void Transfer::reserve() {
  if (event_ == nullptr) check(driver().create_event(&event_, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
  if (room_ == 0 || device_ != 0) return;
  check(driver().allocate_pinned(&pinned_, room_, 0), "pinning memory for a call on host buffers");
  check(driver().allocate(&device_, room_), "allocating GPU memory for a call on host buffers");
}

lockstep_call Transfer::stage(const lockstep_call& call, RankAndSize place, CUstream stream) {
  reserve();
  out_bytes_ = 0;
  if (call.memory == LOCKSTEP_DEVICE_MEMORY) {
    // A cudaMemcpy or a kernel that filled the input may have returned before it is done.
    check(driver().record_event(event_, CU_STREAM_LEGACY), "cuEventRecord");
    check(driver().await_event(stream, event_, 0), "cuStreamWaitEvent");
    return call;
  }
  const Layout layout = layout_of(call, place);
  out_ = call.out;
  out_offset_ = layout.out;
  out_bytes_ = layout.out_bytes;
  const auto upload = [&](const void* data, std::size_t offset, std::size_t bytes) {
    if (bytes == 0) return;
    char* const pinned = static_cast<char*>(pinned_) + offset;
    std::memcpy(pinned, data, bytes);
    check(driver().copy(device_ + offset, address_of(pinned), bytes, stream), "cuMemcpyAsync");
  };
  // `check` asks for this, or an earlier call's result could hide output that NCCL leaves unwritten.
  static const bool uploads_output = environment_value("LOCKSTEP_NCCL_UPLOAD_OUTPUT") == "1";
  if (uploads_output) upload(call.out, layout.out, layout.out_bytes);
  upload(call.in, layout.in, layout.in_bytes);
  lockstep_call staged = call;
  staged.in = layout.in_bytes != 0 ? pointer_to(device_ + layout.in) : nullptr;
  staged.out = layout.out_bytes != 0 ? pointer_to(device_ + layout.out) : nullptr;
  return staged;
}

void Transfer::follow(CUstream stream) {
  if (out_bytes_ != 0) {
    check(driver().copy(address_of(pinned_) + out_offset_, device_ + out_offset_, out_bytes_, stream),
          "cuMemcpyAsync");
  }
  check(driver().record_event(event_, stream), "cuEventRecord");
}

void Transfer::deliver() const {
  if (out_bytes_ != 0) std::memcpy(out_, static_cast<const char*>(pinned_) + out_offset_, out_bytes_);
}

void Transfer::free() {
  if (event_ != nullptr) driver().destroy_event(event_);
  if (device_ != 0) driver().free(device_);
  if (pinned_ != nullptr) driver().free_pinned(pinned_);
}

}  // namespace lockstep::plugins::nccl
