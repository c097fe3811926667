#include "models/training/strategy.hpp"

#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep {

std::span<const StrategyKind> all_strategies() {
  static constexpr std::array kinds{
      StrategyKind{"allreduce", make_allreduce, true, OptimizerState::replicated},
      StrategyKind{"multi_comm", make_multi_comm, true, OptimizerState::replicated},
      StrategyKind{"reduce_broadcast", make_reduce_broadcast, true, OptimizerState::replicated},
      StrategyKind{"sharded", make_sharded, true, OptimizerState::partitioned},
      StrategyKind{"pserver", make_pserver, true, OptimizerState::partitioned},
      StrategyKind{"local_sgd", make_local_sgd, false, OptimizerState::local},
      StrategyKind{"dgc", make_dgc, false, OptimizerState::replicated},
  };
  return kinds;
}

std::vector<std::string> strategy_names() {
  std::vector<std::string> names;
  for (const StrategyKind& kind : all_strategies()) names.emplace_back(kind.name);
  return names;
}

const StrategyKind& find_strategy(std::string_view name) {
  for (const StrategyKind& kind : all_strategies()) {
    if (kind.name == name) return kind;
  }
  refuse("unknown strategy '{}'; choose from {}", name, join(strategy_names(), ", "));
}

void require_replicated(std::string_view name, std::string_view purpose) {
  if (find_strategy(name).is_replicated()) return;
  std::vector<std::string> names;
  for (const StrategyKind& kind : all_strategies()) {
    if (kind.is_replicated()) names.emplace_back(kind.name);
  }
  refuse(
      "{} needs a --strategy whose state is replicated on every rank, and that of {} is not; choose from {}",
      purpose, name, join(names, ", "));
}

}  // namespace lockstep
