#include "bench/sweep/pattern.hpp"

#include <fmt/core.h>

#include <bit>
#include <cstring>

#include "lib/hash.hpp"
#include "lib/kernels/narrow_float.hpp"

namespace lockstep::bench {
namespace {

/// The type holds every whole number up to this one.
std::uint64_t room_in(DataType type) {
  if (type == DataType::float8_e5m2) return 8;
  if (type == DataType::float8_e4m3) return 16;
  if (size_of(type) == 1) return 127;
  if (type == DataType::bfloat16) return 256;
  return size_of(type) == 2 ? 2048 : 1 << 24;
}

std::uint64_t encode(DataType type, std::uint64_t value) {
  const auto real = static_cast<float>(value);
  if (type == DataType::float64) return std::bit_cast<std::uint64_t>(static_cast<double>(value));
  if (type == DataType::float32) return std::bit_cast<std::uint32_t>(real);
  if (type == DataType::float16) return Float16Format::narrow(real);
  if (type == DataType::bfloat16) return BFloat16Format::narrow(real);
  if (type == DataType::float8_e4m3) return Float8E4M3Format::narrow(real);
  return type == DataType::float8_e5m2 ? Float8E5M2Format::narrow(real) : value;
}

std::uint64_t input_value(Op op, std::uint64_t room, std::uint64_t rank, std::uint64_t ranks,
                          std::size_t index) {
  // Where not every rank can have a say in an element, they take turns.
  const std::uint64_t turn = (rank + index) % ranks;
  const std::uint64_t random = fold(index, rank);
  if (op == Op::sum) {
    const std::uint64_t contributors = std::min(ranks, room);
    return turn < contributors ? random % (room / contributors + 1) : 0;
  }
  if (op == Op::product) {
    if (turn == 0) return 1 + random % (room / 2);
    return turn == 1 ? 1 + random % 2 : 1;
  }
  if (op == Op::average) {
    // Pairs of ranks lie equally far from the mean, on either side of it.
    const std::uint64_t middle = fold(index, ranks) % (room / ranks + 1);
    const std::uint64_t distance = (rank | 1) < ranks ? fold(index, rank | 1) % (middle + 1) : 0;
    return rank % 2 == 0 ? middle + distance : middle - distance;
  }
  // Over many random values these ops give the same result every time, and a stale one would pass.
  if (turn >= 4 && op != Op::bit_xor) return op == Op::min || op == Op::bit_and ? room - 1 : 0;
  return random % room;
}

double rounded_to(DataType type, double value) {
  const auto real = static_cast<float>(value);
  if (type == DataType::float16) return Float16Format::widen(Float16Format::narrow(real));
  if (type == DataType::bfloat16) return BFloat16Format::widen(BFloat16Format::narrow(real));
  if (type == DataType::float8_e4m3) return Float8E4M3Format::widen(Float8E4M3Format::narrow(real));
  if (type == DataType::float8_e5m2) return Float8E5M2Format::widen(Float8E5M2Format::narrow(real));
  return type == DataType::float32 ? real : value;
}

std::uint64_t input_of(DataType type, Op op, std::uint64_t rank, std::uint64_t ranks, std::size_t index) {
  if (op != Op::average || !is_float(type) || std::has_single_bit(ranks))
    return input_value(op, room_in(type), rank, ranks, index);
  // NCCL multiplies each term by a rounded 1/n before it adds, so each is a multiple of n that survives this.
  const double factor = rounded_to(type, 1 / static_cast<double>(ranks));
  std::uint64_t share = input_value(Op::sum, room_in(type) / ranks, rank, ranks, index);
  while (rounded_to(type, static_cast<double>(share * ranks) * factor) != static_cast<double>(share)) --share;
  return share * ranks;
}

std::uint64_t apply(Op op, std::uint64_t a, std::uint64_t b) {
  if (op == Op::product) return a * b;
  if (op == Op::min) return std::min(a, b);
  if (op == Op::max) return std::max(a, b);
  if (op == Op::bit_and) return a & b;
  if (op == Op::bit_or) return a | b;
  return op == Op::bit_xor ? a ^ b : a + b;
}

std::uint64_t bits_of(const std::byte* element, std::size_t size) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, size);
  return bits;
}

}  // namespace

ValuePattern::ValuePattern(DataType type, const std::function<std::uint64_t(std::size_t)>& bits_at)
    : type_(type), element_size_(size_of(type)), bytes_(2 * period * element_size_) {
  static_assert(std::endian::native == std::endian::little);
  for (std::size_t index = 0; index < period; ++index) {
    const std::uint64_t bits = bits_at(index);
    std::memcpy(&bytes_[index * element_size_], &bits, element_size_);
    std::memcpy(&bytes_[(period + index) * element_size_], &bits, element_size_);
  }
}

ValuePattern ValuePattern::of_bits(DataType type) {
  return {type, [](std::size_t index) { return fold(0, index); }};
}

ValuePattern ValuePattern::of_input(DataType type, Op op, int rank, int ranks) {
  return {type, [=](std::size_t index) { return encode(type, input_of(type, op, rank, ranks, index)); }};
}

ValuePattern ValuePattern::of_result(DataType type, Op op, int ranks, int scale) {
  return {type, [=](std::size_t index) {
            std::uint64_t result = input_of(type, op, 0, ranks, index);
            for (int rank = 1; rank < ranks; ++rank) {
              result = apply(op, result, input_of(type, op, rank, ranks, index));
            }
            return encode(type, op == Op::average ? result / ranks : result * scale);
          }};
}

ValuePattern ValuePattern::widened(float factor) const {
  return {DataType::float32, [&](std::size_t index) {
            const auto narrow = static_cast<std::uint16_t>(bits_of(at(index), element_size_));
            return std::bit_cast<std::uint32_t>(factor * BFloat16Format::widen(narrow));
          }};
}

std::string ValuePattern::describe(std::size_t position, std::uint64_t bits, std::size_t start) const {
  return fmt::format("element {} has the bits {:#x}, not {:#x}", position, bits,
                     bits_of(at(start), element_size_));
}

void ValuePattern::write(std::byte* data, std::size_t count, std::size_t start) const {
  for (std::size_t done = 0; done < count; done += period) {
    std::memcpy(data + done * element_size_, at(start), std::min(period, count - done) * element_size_);
  }
}

WrongValues ValuePattern::compare(const std::byte* data, std::size_t count, std::size_t start,
                                  std::size_t label) const {
  WrongValues wrong;
  for (std::size_t done = 0; done < count; done += period) {
    const std::size_t end = std::min(done + period, count);
    if (std::memcmp(data + done * element_size_, at(start), (end - done) * element_size_) == 0) continue;
    for (std::size_t index = done; index < end; ++index) {
      const std::uint64_t actual = bits_of(data + index * element_size_, element_size_);
      const std::uint64_t expected = bits_of(at(start + index), element_size_);
      if (actual != expected && wrong.count++ == 0)
        wrong.first = describe(label + index, actual, start + index);
    }
  }
  return wrong;
}

}  // namespace lockstep::bench
