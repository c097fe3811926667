// How ranks combine their gradients and share the update. Each strategy is one file in strategies/.
#pragma once

#include <memory>

#include "collectives/training/gradient_sum.hpp"
#include "collectives/training/norm.hpp"
#include "models/training/config.hpp"

namespace lockstep {

/// One step, as a strategy sees it.
struct StepInfo {
  /// The update that it makes unless it is skipped, from 1.
  std::int64_t update = 1;
  bool is_last = false;
  /// This rank's samples, and those of all ranks.
  std::size_t own_samples = 0;
  std::size_t samples = 0;
};

/// A step calls send() for each bucket, then exchange() and complete_norm(). Unless it is skipped, it then
/// updates the owned() weights and calls publish(). All but send() may wait for other ranks.
class Strategy {
 public:
  Strategy(Communicator& comm, std::size_t weights) : comm_(comm), weights_(weights), counted_(comm) {}
  Strategy(const Strategy&) = delete;
  Strategy& operator=(const Strategy&) = delete;
  virtual ~Strategy() = default;

  /// The weights that this rank updates, and keeps optimizer state for. Starts at a multiple of Norm::block.
  [[nodiscard]] virtual Extent owned() const { return {0, weights_}; }
  /// How long the sums must be.
  [[nodiscard]] virtual std::size_t padded_count() const { return weights_; }

  /// This rank has finished a bucket. Buckets come in the same order on every rank.
  virtual void send(Buffer /*bucket*/) {}
  /// The sums hold this rank's share of the mean gradient. Leaves the gradient to apply in owned().
  virtual void exchange(GradientSum& sums, const StepInfo& info) = 0;
  /// Completes a norm over owned(). Afterwards it is finite on all ranks or on none.
  virtual void complete_norm(Norm& /*norm*/) {}
  /// Shares the updated weights. Returns whether they are now meant to be the same on every rank.
  virtual bool publish(std::span<float> /*weights*/, const StepInfo& /*info*/) { return true; }

 protected:
  [[nodiscard]] Communicator& comm() const { return comm_; }
  [[nodiscard]] std::size_t weight_count() const { return weights_; }
  /// Every sum over the ranks goes through this.
  CountedSums& counted() { return counted_; }

 private:
  Communicator& comm_;
  std::size_t weights_;
  CountedSums counted_;
};

/// Collective.
using MakeStrategy = std::unique_ptr<Strategy>(Communicator& comm, std::size_t weights,
                                               const StrategyConfig& config);

enum class OptimizerState : std::uint8_t {
  replicated,   ///< Every rank holds all of it.
  partitioned,  ///< Each part is on one rank.
  local,        ///< Each rank has its own, and applies a gradient of its own.
};

struct StrategyKind {
  std::string_view name;
  MakeStrategy* make;
  /// Whether it makes the same update as one process would.
  bool lossless;
  OptimizerState optimizer;

  /// Whether one rank holds all the state, which changes only after a step's communication has succeeded.
  [[nodiscard]] bool is_replicated() const { return lossless && optimizer == OptimizerState::replicated; }
};

std::span<const StrategyKind> all_strategies();
std::vector<std::string> strategy_names();
/// Refuses an unknown name with the valid ones.
const StrategyKind& find_strategy(std::string_view name);
/// Refuses a strategy that is not replicated, in the name of what needs one.
void require_replicated(std::string_view name, std::string_view purpose);

MakeStrategy make_allreduce, make_multi_comm, make_reduce_broadcast, make_sharded, make_pserver,
    make_local_sgd, make_dgc;

}  // namespace lockstep
