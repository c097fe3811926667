#include "suites/sync/scenarios.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include <lockstep/accumulator.hpp>

#include "lib/hash.hpp"

namespace lockstep {

/// One rank's run of a scenario. A wrong result is noted and not thrown, so that the ranks stay in step.
struct ScenarioRun {
  Communicator& comm;
  bool overlap;
  /// The first.
  std::string fault;

  void expect(bool holds, const std::string& otherwise) {
    if (!holds && fault.empty()) fault = otherwise;
  }
};

namespace {

using Window = Accumulator::Window;
using enum Accumulator::Window;

Accumulator make_accumulator(ScenarioRun& run, std::span<float> values, AccumulatorOptions options) {
  options.buckets = {.bytes = 256, .overlap = run.overlap};
  return {run.comm, {values.first(1), values.subspan(1, 32), values.subspan(33)}, options};
}

std::string_view name_of(Window window) {
  if (window == open) return "open";
  if (window == update) return "update";
  return window == skipped ? "skipped" : "finished";
}

/// An Accumulator over a few tensors in several buckets, whose elements all hold one value.
class UniformModel {
 public:
  /// A square, so that the norm of such a gradient is a round number.
  static constexpr std::size_t elements = 100;

  UniformModel(ScenarioRun& run, AccumulatorOptions options)
      : run_(run), values_(elements), accumulator_(make_accumulator(run, values_, options)) {}

  /// Makes a pass, and expects that outcome.
  void pass(float gradient, Window expected, std::size_t samples = 1) {
    accumulator_.begin_pass(samples);
    std::ranges::fill(values_, gradient);
    accumulator_.ready(run_.comm.rank() % 3);
    expect_window(accumulator_.end_pass(), expected);
  }

  void flush(Window expected) { expect_window(accumulator_.flush(), expected); }

  void expect_gradient(double expected) {
    const auto wrong = std::ranges::find_if_not(
        values_, [&](float value) { return std::abs(value - expected) <= 1e-6 * std::abs(expected); });
    if (wrong == values_.end()) return;
    run_.expect(false, fmt::format("after call {}, element {} is {}, not {}", calls_, wrong - values_.begin(),
                                   *wrong, expected));
  }

  void expect_updates(std::int64_t expected) {
    run_.expect(accumulator_.updates() == expected, fmt::format("after call {} there were {} updates, not {}",
                                                                calls_, accumulator_.updates(), expected));
  }

 private:
  void expect_window(Window actual, Window expected) {
    run_.expect(actual == expected, fmt::format("call {} left the window '{}', not '{}'", ++calls_,
                                                name_of(actual), name_of(expected)));
  }

  ScenarioRun& run_;
  std::vector<float> values_;
  Accumulator accumulator_;
  int calls_ = 0;
};

bool is_last_rank(const ScenarioRun& run) { return run.comm.rank() == run.comm.size() - 1; }
/// 1, 3, 5 and so on, whose mean is the number of ranks.
float odd_number(const ScenarioRun& run) { return static_cast<float>(2 * run.comm.rank() + 1); }

void one_update_per_window(ScenarioRun& run) {
  UniformModel model(run, {.passes = 2});
  model.pass(odd_number(run), open);
  model.expect_updates(0);
  model.pass(odd_number(run), update);
  model.expect_gradient(run.comm.size());
}

void infinity_does_not_linger(ScenarioRun& run) {
  for (const bool exact : {false, true}) {
    UniformModel model(run, {.passes = 2, .exact = exact});
    model.pass(HUGE_VALF, open);
    model.pass(1, skipped);
    model.pass(1, open);
    model.pass(2, update);
    model.expect_gradient(1.5);
  }
}

void accumulators_count_apart(ScenarioRun& run) {
  UniformModel first(run, {.passes = 2});
  UniformModel second(run, {.passes = 2});
  first.pass(1, open);
  second.pass(10, open);
  first.pass(3, update);
  second.pass(30, update);
  first.expect_gradient(2);
  second.expect_gradient(20);
}

void all_skip_together(ScenarioRun& run) {
  for (const bool exact : {false, true}) {
    UniformModel model(run, {.exact = exact});
    for (const float bad : {HUGE_VALF, -HUGE_VALF, std::nanf("")})
      model.pass(is_last_rank(run) ? bad : 1, skipped);
    model.expect_updates(0);
  }
}

void weighted_by_samples(ScenarioRun& run) {
  UniformModel model(run, {.passes = 2});
  model.pass(4, open, 1);
  model.pass(0, update, 3);
  model.expect_gradient(1);
}

void short_last_window(ScenarioRun& run) {
  UniformModel model(run, {.passes = 2});
  for (int batch = 1; batch <= 5; ++batch) model.pass(1, batch % 2 == 0 ? update : open);
  model.flush(update);
  model.expect_gradient(1);
}

void windows_end_with_the_epoch(ScenarioRun& run) {
  UniformModel model(run, {.passes = 2, .average = false});
  for (int epoch = 0; epoch < 2; ++epoch) {
    model.pass(1, open);
    model.pass(1, update);
    model.expect_gradient(2 * run.comm.size());
    model.pass(1, open);
    model.flush(update);
    model.expect_gradient(run.comm.size());
    model.flush(finished);
  }
}

void clipped_after_summing(ScenarioRun& run) {
  UniformModel model(run, {.passes = 2, .average = false, .clip_norm = std::sqrt(UniformModel::elements)});
  model.pass(10, open);
  model.pass(-9, update);
  model.expect_gradient(1);
}

void schedule_advances_per_update(ScenarioRun& run) {
  UniformModel model(run, {.passes = 4});
  for (int pass = 1; pass <= 8; ++pass) {
    model.pass(1, pass % 4 == 0 ? update : open);
    model.expect_updates(pass / 4);
  }
}

void last_pass_is_shared(ScenarioRun& run) {
  UniformModel model(run, {.passes = 4});
  for (int pass = 1; pass <= 3; ++pass) model.pass(1, open);
  model.pass(odd_number(run), update);
  model.expect_gradient((3.0 + run.comm.size()) / 4);
}

void narrow_wire_keeps_a_wide_sum(ScenarioRun& run) {
  for (const Compression wire : {Compression::bfloat16, Compression::float16}) {
    UniformModel model(run, {.passes = 512, .average = false, .compression = wire});
    for (int pass = 1; pass <= 512; ++pass)
      model.pass(is_last_rank(run) ? 1 : 0, pass == 512 ? update : open);
    model.expect_gradient(512);
  }
}

void narrow_wire_does_not_overflow(ScenarioRun& run) {
  UniformModel model(run, {.compression = Compression::float16});
  model.pass(40000, update, is_last_rank(run) ? 64 : 0);
  model.expect_gradient(40000);
}

/// The last rank holds six batches, and the others five.
void uneven_batches(ScenarioRun& run) {
  const double others = run.comm.size() - 1;
  for (const int passes : {1, 2}) {
    UniformModel model(run, {.passes = passes});
    for (int batch = 1; batch <= 5; ++batch) model.pass(1, batch % passes == 0 ? update : open);
    is_last_rank(run) ? model.pass(7, update) : model.flush(update);
    model.expect_gradient(passes == 1 ? 7 : (others + 8) / (others + 2));
    model.flush(finished);
    model.expect_updates(6 / passes);
  }
}

/// A rank without samples holds the mean of nothing, or makes no pass at all.
void idle_replica_steps_too(ScenarioRun& run) {
  UniformModel model(run, {});
  is_last_rank(run) ? model.pass(5, update, 3) : model.pass(std::nanf(""), update, 0);
  model.expect_gradient(5);
  is_last_rank(run) ? model.pass(6, update, 3) : model.flush(update);
  model.expect_gradient(6);
}

/// Uses all 24 bits of the mantissa, over 16 binades.
float full_range(int rank, int pass, std::size_t element) {
  const std::uint64_t bits = fold(0, rank, pass, element);
  const auto mantissa = static_cast<float>(static_cast<std::int64_t>(bits) >> 39);
  return std::ldexp(mantissa, static_cast<int>(bits % 16) - 32);
}

std::size_t samples_of(int rank, int pass) { return 1 + fold(1, rank, pass) % 9; }

void expect_weighted_mean(ScenarioRun& run, std::span<const float> values, int passes) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    double sum = 0;
    double size = 0;
    double samples = 0;
    for (int rank = 0; rank < run.comm.size(); ++rank) {
      for (int pass = 0; pass < passes; ++pass) {
        const auto weight = static_cast<double>(samples_of(rank, pass));
        sum += weight * full_range(rank, pass, i);
        size += weight * std::abs(full_range(rank, pass, i));
        samples += weight;
      }
    }
    // One rounding for each term in float32 or fixed point, and a few more for the division.
    const double bound = (passes * run.comm.size() + 4) * (0x1p-24 * size + 0x1p-33) / samples;
    if (std::abs(values[i] - sum / samples) <= bound) continue;
    return run.expect(false, fmt::format("element {} is {}, not {}", i, values[i], sum / samples));
  }
}

void full_range_values(ScenarioRun& run) {
  constexpr int passes = 3;
  const int rank = run.comm.rank();
  for (const bool exact : {false, true}) {
    std::vector<float> memory(20011);
    const std::span values(memory);
    Accumulator accumulator(run.comm, {values.first(7), values.subspan(7, 500), values.subspan(507)},
                            {.passes = passes, .exact = exact, .buckets = {8192, run.overlap}});
    for (int pass = 0; pass < passes; ++pass) {
      accumulator.begin_pass(samples_of(rank, pass));
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = full_range(rank, pass, i);
      run.expect(accumulator.end_pass() == (pass + 1 < passes ? open : update), "the window did not update");
    }
    expect_weighted_mean(run, values, passes);
  }
}

}  // namespace

std::span<const AccumulationScenario> accumulation_scenarios() {
  static constexpr std::array scenarios{
      AccumulationScenario{"one_update_per_window", "horovod 3496", one_update_per_window},
      AccumulationScenario{"infinity_does_not_linger", "horovod 3504", infinity_does_not_linger},
      AccumulationScenario{"accumulators_count_apart", "horovod 3783", accumulators_count_apart},
      AccumulationScenario{"all_skip_together", "horovod 2647", all_skip_together},
      AccumulationScenario{"weighted_by_samples", "transformers 34191", weighted_by_samples},
      AccumulationScenario{"short_last_window", "transformers 39659", short_last_window},
      AccumulationScenario{"windows_end_with_the_epoch", "transformers 22098", windows_end_with_the_epoch},
      AccumulationScenario{"clipped_after_summing", "accelerate 641", clipped_after_summing},
      AccumulationScenario{"schedule_advances_per_update", "accelerate 963", schedule_advances_per_update},
      AccumulationScenario{"last_pass_is_shared", "DeepSpeed 7985", last_pass_is_shared},
      AccumulationScenario{"narrow_wire_keeps_a_wide_sum", "DeepSpeed 1800", narrow_wire_keeps_a_wide_sum},
      AccumulationScenario{"uneven_batches", "pytorch 38174, 44425", uneven_batches},
      AccumulationScenario{"idle_replica_steps_too", "neoml 1110", idle_replica_steps_too},
      AccumulationScenario{"narrow_wire_does_not_overflow", "", narrow_wire_does_not_overflow},
      AccumulationScenario{"full_range_values", "", full_range_values},
  };
  return scenarios;
}

std::string run_scenario(const AccumulationScenario& scenario, Communicator& comm, bool overlap) {
  ScenarioRun run{comm, overlap};
  scenario.body(run);
  return run.fault;
}

}  // namespace lockstep
