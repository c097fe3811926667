// Turns a caller's arguments into a Call, or refuses them.
#pragma once

#include <optional>

#include "collectives/engines/call.hpp"

namespace lockstep::detail {

class Arguments {
 public:
  using Counts = std::span<const std::size_t>;

  Arguments(Collective collective, int rank, int size) : rank_(rank), size_(size) {
    call_.collective = collective;
  }

  /// all_reduce, reduce and broadcast.
  Call whole(ConstBuffer in, Buffer out, int root = 0, const Reduction& reduction = {});
  /// all_gather, gather, reduce_scatter, scatter and all_to_all.
  Call blocks(ConstBuffer in, Buffer out, int root = 0, const Reduction& reduction = {});
  /// all_gather_v, which has no `in_counts`, and all_to_all_v.
  Call uneven(ConstBuffer in, Counts in_counts, Buffer out, Counts out_counts);
  /// Either buffer may be absent.
  Call exchange(const ConstBuffer* in, int to, const Buffer* out, int from);

 private:
  [[noreturn]] void reject(const std::string& reason) const;
  void check_rank(const char* role, int rank) const;
  void take_reduction(const Reduction& reduction);
  void take_buffers(const ConstBuffer* in, const Buffer* out);
  void check_buffer(const char* role, ConstBuffer buffer) const;
  void check_count(const char* role, ConstBuffer buffer, std::size_t count) const;
  std::size_t total_of(const char* role, Counts counts) const;
  /// They may overlap only with the input starting `in_place_shift` elements after the output.
  void check_overlap(ConstBuffer in, ConstBuffer out, std::optional<std::ptrdiff_t> in_place_shift) const;

  int rank_;
  int size_;
  Call call_;
};

}  // namespace lockstep::detail
