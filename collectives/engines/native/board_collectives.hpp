#pragma once

#include "collectives/engines/call.hpp"
#include "collectives/engines/native/board.hpp"
#include "lib/kernels/reducer.hpp"

namespace lockstep {

/// The common collectives written straight onto the board, which is what plain "shm" runs. Against a plan
/// this writes a value once for all its readers, and waits once a round.
class BoardCollectives {
 public:
  /// A slot holds a cache line for each.
  static constexpr int most_ranks = Board::slot_bytes / cache_line;
  static constexpr bool has(Collective c) {
    return c == Collective::barrier || (c <= Collective::all_to_all && c != Collective::reduce);
  }

  explicit BoardCollectives(Board& board);

  /// For a collective that it has. `by_slices` is for all_reduce.
  void run(const Call& call, const Reducer* reducer, bool by_slices);

 private:
  void all_reduce_whole(const Call& call, const Reducer& reducer);
  void all_reduce_by_slices(const Call& call, const Reducer& reducer);
  void broadcast(const Call& call);
  void all_gather(const Call& call);
  void exchange_blocks(const Call& call, const Reducer* reducer);
  /// Meets, and lays out `bytes` from each rank a block apart, found as reduce() finds them.
  void collect_blocks(std::byte* out, std::size_t block, const std::byte* own, std::size_t written,
                      std::size_t offset, std::size_t bytes);
  /// Reduces what each rank wrote at `offset` of `written` bytes, taking this rank's from `own` instead.
  void reduce(const Reducer& reducer, std::byte* out, const std::byte* own, std::size_t written,
              std::size_t offset, std::size_t count, Stores stores);

  Board& board_;
  std::size_t rank_;
  std::size_t size_;
  std::vector<Operand> operands_;
};

}  // namespace lockstep
