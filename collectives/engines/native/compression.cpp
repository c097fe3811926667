#include "collectives/engines/native/compression.hpp"

#include <algorithm>

namespace lockstep {

void Compressor::perform_in_pieces(const Call& call, int ranks,
                                   FunctionRef<void(const Call&, const Reducer*)> work) {
  constexpr std::size_t piece_elements = std::size_t{256} << 10;
  constexpr std::size_t wire_size = 2;
  const DataType wire = wire_type(call.type, call.reduction);
  const std::size_t element = size_of(call.type);
  const std::size_t blocks = traits_of(call.collective).in_per_rank ? static_cast<std::size_t>(ranks) : 1;
  const std::size_t piece = piece_elements / blocks;
  narrow_in_.reserve(piece_elements * wire_size);
  narrow_out_.reserve(piece_elements * wire_size);
  scaled_.reserve(piece_elements * sizeof(double));
  floats_.reserve(piece_elements * sizeof(float));

  // Scaling happens at full width, so that it can keep values within the narrow type's range. For the same
  // reason an average divides first: its partial sums are narrow too.
  const Kernels& simd = kernels();
  const bool averages = call.reduction.op == Op::average;
  const double prescale = averages ? call.reduction.prescale / ranks : call.reduction.prescale;
  const auto compress = [&](std::byte* out, const std::byte* in, std::size_t count) {
    if (prescale != 1) {
      simd.multiply(call.type)(scaled_.data(), in, prescale, count);
      in = scaled_.data();
    }
    if (call.type == DataType::float64) {
      simd.to_float32(DataType::float64)(floats_.data(), in, count);
      in = floats_.data();
    }
    simd.from_float32(wire)(out, in, count);
  };
  const auto expand = [&](std::byte* out, std::size_t count) {
    simd.to_float32(wire)(call.type == DataType::float64 ? floats_.data() : out, narrow_out_.data(), count);
    if (call.type == DataType::float64) simd.from_float32(DataType::float64)(out, floats_.data(), count);
    if (call.reduction.postscale != 1) simd.multiply(call.type)(out, out, call.reduction.postscale, count);
  };

  Call narrow{.collective = call.collective,
              .type = wire,
              .reduction = averages ? Op::sum : call.reduction.op,
              .in = narrow_in_.data(),
              .out = narrow_out_.data(),
              .root = call.root};
  const Reducer reducer(wire, narrow.reduction, ranks, true);
  std::size_t first = 0;
  do {
    narrow.count = std::min(piece, call.count - first);
    for (std::size_t block = 0; block < blocks; ++block) {
      compress(narrow_in_.data() + block * narrow.count * wire_size,
               call.in + (block * call.count + first) * element, narrow.count);
    }
    work(narrow, &reducer);
    if (call.out != nullptr) expand(call.out + first * element, narrow.count);
    first += piece;
  } while (first < call.count);
}

}  // namespace lockstep
