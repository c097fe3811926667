// How collectives, types and ops are spelled, and the plain facts about each.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include <lockstep/buffer.hpp>
#include <lockstep/error.hpp>
#include <lockstep/reduction.hpp>

namespace lockstep {

/// The values are those of the plug-in interface.
enum class Collective : std::uint8_t {
  all_reduce,
  reduce,
  broadcast,
  all_gather,
  reduce_scatter,
  all_to_all,
  gather,
  scatter,
  all_gather_v,
  all_to_all_v,
  barrier,
  send_receive,
};

template <class Enum, Enum last>
constexpr auto enumerators() {
  std::array<Enum, static_cast<std::size_t>(last) + 1> all{};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<Enum>(i);
  return all;
}

/// A name of ours, then others that are accepted.
using Spellings = std::array<std::string_view, 3>;

/// What the library needs to know of a collective. Whatever a row leaves out is false.
struct CollectiveTraits {
  Collective collective;
  Spellings spellings;
  bool reduces = false;
  /// Whether only the root has an input, and whether only it has an output.
  bool root_sends = false;
  bool root_receives = false;
  /// Whether the input holds a block for each rank, and whether the output does. If not, it is one block.
  bool in_per_rank = false;
  bool out_per_rank = false;
  /// Whether one count, the same on all ranks, gives the length of every block.
  bool has_one_count = true;
  /// The collective whose plans it runs, if it has none of its own.
  std::optional<Collective> planned_as;
};

/// In the order of the enum.
inline constexpr CollectiveTraits collective_traits[] = {
    {.collective = Collective::all_reduce, .spellings = {"all_reduce", "allreduce"}, .reduces = true},
    {.collective = Collective::reduce, .spellings = {"reduce"}, .reduces = true, .root_receives = true},
    {.collective = Collective::broadcast, .spellings = {"broadcast", "bcast"}, .root_sends = true},
    {.collective = Collective::all_gather, .spellings = {"all_gather", "allgather"}, .out_per_rank = true},
    {.collective = Collective::reduce_scatter,
     .spellings = {"reduce_scatter", "reducescatter"},
     .reduces = true,
     .in_per_rank = true},
    {.collective = Collective::all_to_all,
     .spellings = {"all_to_all", "alltoall"},
     .in_per_rank = true,
     .out_per_rank = true},
    {.collective = Collective::gather, .spellings = {"gather"}, .root_receives = true, .out_per_rank = true},
    {.collective = Collective::scatter, .spellings = {"scatter"}, .root_sends = true, .in_per_rank = true},
    {.collective = Collective::all_gather_v,
     .spellings = {"all_gather_v", "allgatherv"},
     .out_per_rank = true,
     .has_one_count = false,
     .planned_as = Collective::all_gather},
    {.collective = Collective::all_to_all_v,
     .spellings = {"all_to_all_v", "alltoallv"},
     .in_per_rank = true,
     .out_per_rank = true,
     .has_one_count = false,
     .planned_as = Collective::all_to_all},
    {.collective = Collective::barrier,
     .spellings = {"barrier"},
     .has_one_count = false,
     .planned_as = Collective::all_reduce},
    {.collective = Collective::send_receive,
     .spellings = {"send_receive", "sendrecv"},
     .has_one_count = false},
};

constexpr const CollectiveTraits& traits_of(Collective c) {
  return collective_traits[static_cast<std::size_t>(c)];
}

inline constexpr auto all_collectives = enumerators<Collective, std::end(collective_traits)[-1].collective>();
inline constexpr auto all_data_types = enumerators<DataType, DataType::float8_e5m2>();
inline constexpr auto all_ops = enumerators<Op, Op::bit_xor>();

std::string_view name_of(Collective collective);
std::string_view name_of(DataType type);
std::string_view name_of(Op op);
std::string_view name_of(ErrorCode code);

/// Each takes our spelling or that of nccl-tests, and refuses others with the valid choices.
Collective parse_collective(std::string_view text);
DataType parse_data_type(std::string_view text);
Op parse_op(std::string_view text);

constexpr bool is_float(DataType type) {
  return type == DataType::float16 || type == DataType::bfloat16 || type == DataType::float32 ||
         type == DataType::float64 || type == DataType::float8_e4m3 || type == DataType::float8_e5m2;
}
constexpr bool is_narrow_float(DataType type) { return is_float(type) && size_of(type) < 4; }
constexpr bool is_signed_integer(DataType type) {
  return type == DataType::int8 || type == DataType::int16 || type == DataType::int32 ||
         type == DataType::int64;
}
constexpr bool is_bitwise(Op op) { return op == Op::bit_and || op == Op::bit_or || op == Op::bit_xor; }
constexpr bool applies_to(Op op, DataType type) { return !is_bitwise(op) || !is_float(type); }

constexpr bool reduces(Collective c) { return traits_of(c).reduces; }
constexpr bool has_root(Collective c) { return traits_of(c).root_sends || traits_of(c).root_receives; }
/// Whether either buffer holds a block for each rank.
constexpr bool has_blocks(Collective c) { return traits_of(c).in_per_rank || traits_of(c).out_per_rank; }

}  // namespace lockstep
