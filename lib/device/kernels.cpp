#include "lib/device/kernels.hpp"

#include <array>
#include <numeric>

#include "lib/aligned_memory.hpp"

namespace lockstep::device {

void launch_over(const Stream& stream, Work work, Moves moves) {
  // Many times what any GPU holds at once, so that the last blocks to run leave little of it idle.
  constexpr std::uint64_t ample_blocks = 1 << 16;
  const std::uint64_t most_blocks = work.kernel == Kernel::squares ? square_blocks : ample_blocks;
  const std::size_t lanes = vector_bytes / std::max(size_of(work.out_type), size_of(work.in_type));
  std::uint64_t tiles = 0;
  const auto flush = [&] {
    work.blocks = static_cast<unsigned>(std::min(tiles, most_blocks));
    stream.launch(work);
    work.piece_count = 0;
    tiles = 0;
  };
  for (const Move& move : moves) {
    if (move.count == 0) continue;
    tiles += ceil_div(move.count, tile_vectors * lanes);
    work.pieces[work.piece_count++] = {move.out, move.in, move.count, tiles};
    if (work.piece_count == Work::most_pieces) flush();
  }
  if (work.piece_count != 0) flush();
}

void convert(const Stream& stream, Moves moves, DataType out_type, DataType in_type, double factor) {
  const Kernel kernel = out_type == in_type && factor == 1 ? Kernel::copy : Kernel::convert;
  launch_over(stream, {.kernel = kernel, .out_type = out_type, .in_type = in_type, .factor = factor}, moves);
}

void accumulate(const Stream& stream, Moves moves, float weight, bool add) {
  launch_over(stream, {Kernel::accumulate, DataType::float32, DataType::float32, add, weight}, moves);
}

void accumulate_fixed(const Stream& stream, Moves moves, double weight, double bound, bool add,
                      std::uint64_t* rejected) {
  Work work{Kernel::accumulate_fixed, DataType::int64, DataType::float32, add, weight, bound};
  work.result = rejected;
  launch_over(stream, work, moves);
}

void from_fixed(const Stream& stream, Moves moves) {
  launch_over(stream, {Kernel::from_fixed, DataType::float32, DataType::int64}, moves);
}

SquareSum::SquareSum(const Gpu& gpu) : partial_sums_(gpu, sizeof(double) * square_blocks * block_threads) {}

double SquareSum::of(const Stream& stream, Moves moves) const {
  std::vector<Move> inputs(moves.begin(), moves.end());
  for (Move& move : inputs) move.out = nullptr;
  Work work{Kernel::squares, DataType::float32, DataType::float32};
  work.result = partial_sums_.data();
  stream.zero(partial_sums_.data(), partial_sums_.size());
  launch_over(stream, work, inputs);
  work.kernel = Kernel::fold_squares;
  work.blocks = 1;
  stream.launch(work);
  std::array<double, block_threads> sums{};
  stream.transfer(sums.data(), partial_sums_.data(), sizeof sums);
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace lockstep::device
