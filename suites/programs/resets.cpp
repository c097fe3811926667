// Google Benchmark cases for resets: the time of a recovery, against the ranks and the size of the state; and
// goodput, whose time is a step's while workers are killed.
#include "bench/reset/resets.hpp"

#include "suites/drills/training/goodput.hpp"
#include "suites/programs/launching_main.hpp"

namespace lockstep::bench {
namespace {

MethodResult time_recovery(benchmark::State& state, const Comparison& comparison) {
  const ResetComparison resets{.comparison = comparison,
                               .state_bytes = static_cast<std::uint64_t>(state.range(1))};
  const ResetResults results = run_resets(resets, [](const Record& /*kill*/) {});
  state.SetLabel(results.restarts.front() ? "restart from a checkpoint" : "in place");
  return results.methods.front();
}

MethodResult time_goodput(benchmark::State& state, Comparison comparison) {
  comparison.budget = Seconds(6);
  const drill::GoodputResults results =
      drill::run_goodput({.kills_per_minute = {static_cast<int>(state.range(1))}}, comparison);
  for (const drill::Goodput& figure : results.figures) {
    state.counters["goodput"] = figure.shares.front();
    state.counters["kills"] = figure.kills;
    state.SetLabel(figure.restarts ? "restart from a checkpoint" : "in place");
  }
  return results.methods.front();
}

void add_cases(Cases& cases) {
  cases.add("recovery", {"ranks", "state"}, {{3, 4, 8}, {0, 1 << 20, 64 << 20}}, time_recovery);
  cases.add("goodput", {"ranks", "kills_per_minute"}, {{3}, {30}}, time_goodput);
}

}  // namespace
}  // namespace lockstep::bench

int main(int argc, char** argv) {
  return lockstep::bench::Cases::run(argc, argv, lockstep::bench::add_cases);
}
