// How collectives, types and ops are spelled, and the plain facts about each.
#pragma once

#include <array>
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

inline constexpr auto all_collectives = enumerators<Collective, Collective::send_receive>();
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

constexpr bool is_float(DataType type) { return type >= DataType::float16; }
constexpr bool is_narrow_float(DataType type) { return is_float(type) && size_of(type) < 4; }
constexpr bool is_signed_integer(DataType type) {
  return type == DataType::int8 || type == DataType::int16 || type == DataType::int32 ||
         type == DataType::int64;
}
constexpr bool is_bitwise(Op op) { return op >= Op::bit_and; }
constexpr bool applies_to(Op op, DataType type) { return !is_bitwise(op) || !is_float(type); }

constexpr bool reduces(Collective c) {
  return c == Collective::all_reduce || c == Collective::reduce || c == Collective::reduce_scatter;
}
constexpr bool has_root(Collective c) {
  return c == Collective::reduce || c == Collective::broadcast || c == Collective::gather ||
         c == Collective::scatter;
}

}  // namespace lockstep
