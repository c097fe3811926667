#include "suites/sync/scenario_run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

Accumulator make_accumulator(ScenarioRun& run, std::span<float> values, AccumulatorOptions options) {
  options.buckets = {.bytes = 256, .overlap = run.overlap};
  return {run.comm, {values.first(1), values.subspan(1, 32), values.subspan(33)}, options};
}

std::string_view name_of(Accumulator::Window window) {
  switch (window) {
    case Accumulator::Window::open:
      return "open";
    case Accumulator::Window::update:
      return "update";
    case Accumulator::Window::skipped:
      return "skipped";
    case Accumulator::Window::finished:
      break;
  }
  return "finished";
}

}  // namespace

void ScenarioRun::expect(bool holds, const std::string& otherwise) {
  if (!holds && fault_.empty()) fault_ = otherwise;
}

UniformModel::UniformModel(ScenarioRun& run, AccumulatorOptions options)
    : run_(run), values_(elements), accumulator_(make_accumulator(run, values_, options)) {}

void UniformModel::pass(float gradient, Window expected, std::size_t samples) {
  accumulator_.begin_pass(samples);
  std::ranges::fill(values_, gradient);
  accumulator_.ready(run_.comm.rank() % 3);
  expect_window(accumulator_.end_pass(), expected);
}

void UniformModel::flush(Window expected) { expect_window(accumulator_.flush(), expected); }

void UniformModel::expect_window(Window actual, Window expected) {
  run_.expect(actual == expected, fmt::format("call {} left the window '{}', not '{}'", ++calls_,
                                              name_of(actual), name_of(expected)));
}

void UniformModel::expect_gradient(double expected) {
  const auto wrong = std::ranges::find_if_not(
      values_, [&](float value) { return std::abs(value - expected) <= 1e-6 * std::abs(expected); });
  if (wrong == values_.end()) return;
  run_.expect(false, fmt::format("after call {}, element {} is {}, not {}", calls_, wrong - values_.begin(),
                                 *wrong, expected));
}

void UniformModel::expect_updates(std::int64_t expected) {
  run_.expect(accumulator_.updates() == expected, fmt::format("after call {} there were {} updates, not {}",
                                                              calls_, accumulator_.updates(), expected));
}

}  // namespace lockstep
