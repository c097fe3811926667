#pragma once

#include <string>

#include <lockstep/accumulator.hpp>

namespace lockstep {

/// One rank's run of a scenario. A wrong result is noted and not thrown, so that the ranks stay in step.
class ScenarioRun {
 public:
  ScenarioRun(Communicator& communicator, bool overlaps) : comm(communicator), overlap(overlaps) {}

  void expect(bool holds, const std::string& otherwise);
  [[nodiscard]] const std::string& fault() const { return fault_; }

  Communicator& comm;
  const bool overlap;

 private:
  std::string fault_;
};

/// An Accumulator over a few tensors in several buckets, whose elements all hold one value.
class UniformModel {
 public:
  using Window = Accumulator::Window;
  /// A square, so that the norm of such a gradient is a round number.
  static constexpr std::size_t elements = 100;

  UniformModel(ScenarioRun& run, AccumulatorOptions options);

  /// Makes a pass, or flushes, and expects that outcome.
  void pass(float gradient, Window expected, std::size_t samples = 1);
  void flush(Window expected);
  void expect_gradient(double expected);
  void expect_updates(std::int64_t expected);

 private:
  void expect_window(Window actual, Window expected);

  ScenarioRun& run_;
  std::vector<float> values_;
  Accumulator accumulator_;
  int calls_ = 0;
};

}  // namespace lockstep
