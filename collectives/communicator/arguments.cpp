#include "collectives/communicator/arguments.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/fail.hpp"

namespace lockstep::detail {
namespace {

/// No address space holds more, and below it no product of a count, a size and a rank overflows.
constexpr std::size_t most_elements = std::size_t{1} << 48;

std::uintptr_t address_of(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

}  // namespace

std::optional<std::string> reduction_problem(const Reduction& reduction, DataType type) {
  if (!applies_to(reduction.op, type))
    return fmt::format("{} takes integers, not {}", name_of(reduction.op), name_of(type));
  if (has_scales(reduction)) {
    if (!is_float(type)) return fmt::format("scaling takes floats, not {}", name_of(type));
    if (!std::isfinite(reduction.prescale) || !std::isfinite(reduction.postscale))
      return "a scale is not finite";
  }
  if (reduction.compression != Compression::none && (!is_float(type) || is_narrow_float(type)))
    return fmt::format("compression takes float32 or float64, not {}", name_of(type));
  return std::nullopt;
}

void Arguments::reject(const std::string& reason) const {
  refuse("{}: {}", name_of(call_.collective), reason);
}

void Arguments::check_rank(const char* role, int rank) const {
  if (rank < 0 || rank >= size_)
    reject(fmt::format("{} is {}, but ranks go from 0 to {}", role, rank, size_ - 1));
}

void Arguments::take_reduction(const Reduction& reduction) {
  call_.reduction = reduction;
  if (reduction.op > all_ops.back() || reduction.compression > Compression::bfloat16)
    reject("no such reduction");
  if (const auto problem = reduction_problem(reduction, call_.type)) reject(*problem);
}

template <class Void>
void Arguments::check_buffer(const char* role, const BasicBuffer<Void>& buffer) const {
  if (buffer.type() > all_data_types.back()) reject(fmt::format("the {} has no known type", role));
  if (buffer.count() == 0) return;
  if (buffer.data() == nullptr)
    reject(fmt::format("the {} is a null pointer to {} elements", role, buffer.count()));
  if (buffer.count() > most_elements)
    reject(fmt::format("the {} cannot have {} elements", role, buffer.count()));
  if ((address_of(buffer.data()) & (size_of(buffer.type()) - 1)) != 0) {
    reject(fmt::format("the {} does not start on a multiple of its element's size", role));
  }
}

void Arguments::take_buffers(const ConstBuffer* in, const Buffer* out) {
  // An empty {} has no type of its own.
  const auto is_typed = [](const auto* buffer) {
    return buffer != nullptr && (buffer->count() != 0 || buffer->type() != Buffer().type());
  };
  if (in != nullptr) {
    check_buffer("input", *in);
    call_.in = static_cast<const std::byte*>(in->data());
  }
  if (out != nullptr) {
    check_buffer("output", *out);
    call_.out = static_cast<std::byte*>(out->data());
  }
  if (is_typed(in)) call_.type = in->type();
  if (is_typed(out)) call_.type = out->type();
  if (is_typed(in) && in->type() != call_.type) {
    reject(fmt::format("the input is {} but the output is {}", name_of(in->type()), name_of(call_.type)));
  }
  const auto is_placed = [](const auto* buffer) {
    return buffer != nullptr && (buffer->count() != 0 || buffer->memory() != Memory::host);
  };
  if (is_placed(in)) call_.memory = in->memory();
  if (is_placed(out)) call_.memory = out->memory();
  if (is_placed(in) && in->memory() != call_.memory)
    reject("one buffer is in host memory, and one on the device");
}

void Arguments::check_count(const char* role, std::size_t count, std::size_t needed) const {
  if (count != needed)
    reject(fmt::format("the {} has {} elements, but needs {} with {} ranks", role, count, needed, size_));
}

void Arguments::check_overlap(const ConstBuffer& in, const Buffer& out,
                              std::optional<std::ptrdiff_t> in_place_shift) const {
  const std::uintptr_t from = address_of(in.data());
  const std::uintptr_t to = address_of(out.data());
  if (in.count() == 0 || out.count() == 0 || from + in.bytes() <= to || to + out.bytes() <= from) return;
  if (in_place_shift && from == to + static_cast<std::size_t>(*in_place_shift) * size_of(call_.type)) return;
  reject(in_place_shift ? "the input and the output overlap, but not as an in-place call's do"
                        : "the input and the output overlap");
}

void Arguments::even(const ConstBuffer& in, const Buffer& out, int root, const Reduction& reduction) {
  check_rank("the root", root);
  const CollectiveTraits& traits = traits_of(call_.collective);
  const bool has_in = !traits.root_sends() || rank_ == root;
  const bool has_out = !traits.root_receives || rank_ == root;
  take_buffers(has_in ? &in : nullptr, has_out ? &out : nullptr);
  take_reduction(reduction);
  call_.root = root;

  const auto ranks = static_cast<std::size_t>(size_);
  std::ptrdiff_t shift = 0;
  if (traits.in_per_rank == traits.out_per_rank) {
    call_.count = has_in ? in.count() : out.count();
    if (traits.in_per_rank) {
      if (call_.count % ranks != 0)
        reject(fmt::format("{} elements do not divide among {} ranks", call_.count, ranks));
      call_.count /= ranks;
    }
    if (has_in && has_out) check_count("output", out.count(), in.count());
  } else if (traits.out_per_rank) {
    call_.count = in.count();
    if (has_out) check_count("output", out.count(), ranks * call_.count);
    shift = rank_ * static_cast<std::ptrdiff_t>(call_.count);
  } else {
    call_.count = out.count();
    if (has_in) check_count("input", in.count(), ranks * call_.count);
    shift = -rank_ * static_cast<std::ptrdiff_t>(call_.count);
  }
  if (has_in && has_out) check_overlap(in, out, shift);
}

std::size_t Arguments::total_of(const char* role, Counts counts) const {
  if (counts.size() != static_cast<std::size_t>(size_)) {
    reject(fmt::format("there are {} {} counts for {} ranks", counts.size(), role, size_));
  }
  const std::size_t largest = *std::max_element(counts.begin(), counts.end());
  if (largest > most_elements) reject(fmt::format("no {} block can have {} elements", role, largest));
  return std::accumulate(counts.begin(), counts.end(), std::size_t{0});
}

void Arguments::uneven(const ConstBuffer& in, Counts in_counts, const Buffer& out, Counts out_counts,
                       int root) {
  check_rank("the root", root);
  const CollectiveTraits& traits = traits_of(call_.collective);
  const bool has_out = !traits.root_receives || rank_ == root;
  take_buffers(&in, has_out ? &out : nullptr);
  const std::size_t total = total_of("output", out_counts);
  if (has_out) check_count("output", out.count(), total);
  call_.root = root;
  call_.out_counts = out_counts;
  const auto own = static_cast<std::size_t>(rank_);
  if (!traits.in_per_rank) {
    call_.count = out_counts[own];
    check_count("input", in.count(), call_.count);
    if (has_out)
      check_overlap(in, out, std::accumulate(out_counts.begin(), out_counts.begin() + rank_, std::size_t{0}));
    return;
  }
  check_count("input", in.count(), total_of("input", in_counts));
  call_.in_counts = in_counts;
  if (in_counts[own] != out_counts[own]) {
    reject(
        fmt::format("this rank sends itself {} elements, but expects {}", in_counts[own], out_counts[own]));
  }
  const bool is_symmetric = std::equal(in_counts.begin(), in_counts.end(), out_counts.begin());
  check_overlap(in, out, is_symmetric ? std::optional<std::ptrdiff_t>(0) : std::nullopt);
}

void Arguments::exchange(const ConstBuffer* in, int to, const Buffer* out, int from, int tag) {
  take_buffers(in, out);
  call_.tag = tag;
  if (in != nullptr) {
    check_rank("the receiver", to);
    call_.to = to;
    call_.count = in->count();
  }
  if (out != nullptr) {
    check_rank("the sender", from);
    call_.from = from;
    call_.receive_count = out->count();
  }
  if ((call_.to == rank_) != (call_.from == rank_)) {
    reject("a rank reaches itself only through send_receive, with itself as both peers");
  }
  if (call_.to == rank_) check_count("output", call_.receive_count, call_.count);
  if (in != nullptr && out != nullptr) check_overlap(*in, *out, std::nullopt);
}

void Arguments::receive_any(const Buffer& out, int& from, int tag) {
  if (size_ == 1) reject("there is no other rank to receive from");
  take_buffers(nullptr, &out);
  call_.tag = tag;
  call_.from = any_rank;
  call_.sender = &from;
  call_.receive_count = out.count();
}

}  // namespace lockstep::detail
