#pragma once

#include <optional>

#include "collectives/engines/call.hpp"

namespace lockstep::detail {

/// Why the reduction does not suit the type, if it does not.
std::optional<std::string> reduction_problem(const Reduction& reduction, DataType type);

/// Fills in a Call from a caller's arguments, or refuses them.
class Arguments {
 public:
  using Counts = std::span<const std::size_t>;

  Arguments(Call& call, int rank, int size) : rank_(rank), size_(size), call_(call) {}

  /// For a collective whose blocks all have one length.
  void even(const ConstBuffer& in, const Buffer& out, int root = 0, const Reduction& reduction = {});
  /// For one whose output has blocks of these lengths. If its input is one block, it has no `in_counts`.
  void uneven(const ConstBuffer& in, Counts in_counts, const Buffer& out, Counts out_counts, int root = 0);
  /// Either buffer may be absent.
  void exchange(const ConstBuffer* in, int to, const Buffer* out, int from, int tag = 0);
  void receive_any(const Buffer& out, int& from, int tag);

 private:
  [[noreturn]] void reject(const std::string& reason) const;
  void check_rank(const char* role, int rank) const;
  void take_reduction(const Reduction& reduction);
  void take_buffers(const ConstBuffer* in, const Buffer* out);
  template <class Void>
  void check_buffer(const char* role, const BasicBuffer<Void>& buffer) const;
  void check_count(const char* role, std::size_t count, std::size_t needed) const;
  std::size_t total_of(const char* role, Counts counts) const;
  /// They may overlap only with the input starting `in_place_shift` elements after the output.
  void check_overlap(const ConstBuffer& in, const Buffer& out,
                     std::optional<std::ptrdiff_t> in_place_shift) const;

  int rank_;
  int size_;
  Call& call_;
};

}  // namespace lockstep::detail
