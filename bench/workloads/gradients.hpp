#pragma once

#include <numeric>

#include "bench/sweep/pattern.hpp"
#include "bench/workloads/workloads.hpp"

namespace lockstep::bench {

/// A benchmark whose `step` must sum some float32 tensors over the ranks, in place.
class GradientBenchmark : public Benchmark {
 public:
  GradientBenchmark(const Communicator& comm, const std::vector<std::size_t>& sizes)
      : values_(std::accumulate(sizes.begin(), sizes.end(), std::size_t{0})),
        tensors_(tensors_at(values_.data(), sizes, Memory::host)),
        input_(ValuePattern::of_input(DataType::float32, Op::sum, comm.rank(), comm.size())),
        result_(ValuePattern::of_result(DataType::float32, Op::sum, comm.size())) {}

  [[nodiscard]] const std::vector<Buffer>& tensors() const { return tensors_; }

  void prepare(std::int64_t /*iterations*/) override { input_.write(bytes(), values_.size(), ++phase_); }
  void run(std::int64_t /*iterations*/) override { step(); }
  WrongValues verify(std::int64_t /*iterations*/) override {
    return result_.compare(bytes(), values_.size(), phase_);
  }

  std::function<void()> step;

 private:
  std::byte* bytes() { return reinterpret_cast<std::byte*>(values_.data()); }

  std::vector<float> values_;
  std::vector<Buffer> tensors_;
  ValuePattern input_;
  ValuePattern result_;
  std::size_t phase_ = 0;
};

}  // namespace lockstep::bench
