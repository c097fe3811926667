#include "suites/sync/trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace lockstep {
namespace {

Accumulator make_accumulator(Trial& trial, std::span<float> values, AccumulatorOptions options) {
  options.buckets = {.bytes = 256, .overlap = trial.overlap};
  return {trial.comm, {values.first(1), values.subspan(1, 32), values.subspan(33)}, options};
}

std::string_view name_of(Accumulator::Window window) {
  constexpr std::array<std::string_view, 4> names{"open", "update", "skipped", "finished"};
  return names.at(static_cast<std::size_t>(window));
}

}  // namespace

void Trial::expect(bool holds, const std::string& otherwise) {
  if (!holds && fault_.empty()) fault_ = otherwise;
}

Uniform::Uniform(Trial& trial, AccumulatorOptions options)
    : trial_(trial), values_(elements), accumulator_(make_accumulator(trial, values_, options)) {}

void Uniform::pass(float gradient, Window expected, std::size_t samples) {
  accumulator_.begin_pass(samples);
  std::ranges::fill(values_, gradient);
  accumulator_.ready(trial_.comm.rank() % 3);
  expect_window(accumulator_.end_pass(), expected);
}

void Uniform::flush(Window expected) { expect_window(accumulator_.flush(), expected); }

void Uniform::expect_window(Window actual, Window expected) {
  trial_.expect(actual == expected, fmt::format("call {} left the window '{}', not '{}'", ++calls_,
                                                name_of(actual), name_of(expected)));
}

void Uniform::expect_gradient(double expected) {
  const auto wrong = std::ranges::find_if_not(
      values_, [&](float value) { return std::abs(value - expected) <= 1e-6 * std::abs(expected); });
  if (wrong == values_.end()) return;
  trial_.expect(false, fmt::format("after call {}, element {} is {}, not {}", calls_, wrong - values_.begin(),
                                   *wrong, expected));
}

void Uniform::expect_updates(std::int64_t expected) {
  trial_.expect(accumulator_.updates() == expected, fmt::format("after call {} there were {} updates, not {}",
                                                                calls_, accumulator_.updates(), expected));
}

}  // namespace lockstep
