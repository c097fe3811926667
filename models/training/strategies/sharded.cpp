// A reduce-scatter gives each rank one shard of the gradient. It keeps the optimizer's state for that shard
// alone, updates it, and an all-gather joins the weights again.

#include <algorithm>

#include "lib/aligned_memory.hpp"
#include "models/training/strategy.hpp"

namespace lockstep {
namespace {

class Sharded : public Strategy {
 public:
  Sharded(Communicator& comm, std::size_t weights)
      : Strategy(comm, weights), stride_(round_up(ceil_div(weights, comm.size()), Norm::block)) {
    for (int rank = 0; rank < comm.size(); ++rank) counts_.push_back(shard_of(rank).count);
  }

  [[nodiscard]] Extent owned() const override { return shard_of(comm().rank()); }
  [[nodiscard]] std::size_t padded_count() const override { return stride_ * comm().size(); }

  void exchange(GradientSum& sums, const StepInfo& /*info*/) override {
    counted().reduce_scatter(sums.raw());
  }

  void complete_norm(Norm& norm) override { counted().all_reduce(norm.words()); }

  bool publish(std::span<float> weights, const StepInfo& /*info*/) override {
    comm().all_gather_v(owned().in(weights), weights, counts_);
    return true;
  }

 private:
  /// The last shards may be short, or empty.
  [[nodiscard]] Extent shard_of(int rank) const {
    const std::size_t first = std::min(stride_ * rank, weight_count());
    return {first, std::min(stride_, weight_count() - first)};
  }

  std::size_t stride_;
  std::vector<std::size_t> counts_;
};

}  // namespace

std::unique_ptr<Strategy> make_sharded(Communicator& comm, std::size_t weights,
                                       const StrategyConfig& /*config*/) {
  return std::make_unique<Sharded>(comm, weights);
}

}  // namespace lockstep
