#pragma once

#include "collectives/engines/call.hpp"
#include "collectives/engines/native/board.hpp"
#include "lib/kernels/reducer.hpp"

namespace lockstep {

/// The common collectives written straight onto the board, which is what plain "shm" runs. Against a plan
/// this writes a value once for all its readers, and waits once a round.
class BoardCollectives {
 public:
  explicit BoardCollectives(Board& board);

  /// False, having done nothing, for a call that is left to a plan. That depends only on its signature.
  bool run(const Call& call, const Reducer* reducer);

 private:
  void all_reduce_whole(const Call& call, const Reducer& reducer);
  void all_reduce_by_slices(const Call& call, const Reducer& reducer);
  void broadcast(const Call& call);
  void all_gather(const Call& call);
  void exchange_blocks(const Call& call, const Reducer* reducer);
  /// Reduces what each rank wrote at `offset` of `written` bytes, taking this rank's from `own` instead.
  void reduce(const Reducer& reducer, std::byte* out, const std::byte* own, std::size_t written,
              std::size_t offset, std::size_t count, Stores stores);

  Board& board_;
  std::size_t rank_;
  std::size_t size_;
  std::vector<Operand> operands_;
};

}  // namespace lockstep
