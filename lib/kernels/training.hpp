// The loops of a training step, compiled for each instruction set and chosen at run time.
// No element's result depends on its position, so cutting a range into pieces changes no bit.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lockstep {

/// One unit of 64-bit fixed point, which has 32 fraction bits.
inline constexpr double fixed_point_unit = 0x1p-32;
/// No single term may reach this.
inline constexpr double fixed_point_limit = 0x1p19;

struct SgdStep {
  /// Multiplies each gradient first.
  float scale;
  float rate;
  float momentum;
  float weight_decay;
  bool nesterov;
};

struct AdamWStep {
  float scale;
  /// 1 - rate * weight decay.
  float shrink;
  /// rate / (1 - beta1^t), and 1 / sqrt(1 - beta2^t).
  float step_size;
  float correction;
  float beta1;
  float beta2;
  /// 1 - beta, rounded once.
  float gain1;
  float gain2;
  float epsilon;
};

struct TrainingKernels {
  /// sums = weight * values, or with `add`, sums += weight * values. They may be the same memory.
  void (*accumulate)(float* sums, const float* values, std::size_t count, float weight, bool add);
  /// The same in fixed point. A term that is not below `bound` counts as zero, and makes it return false.
  bool (*accumulate_fixed)(std::int64_t* sums, const float* values, std::size_t count, double weight,
                           double bound, bool add);
  void (*from_fixed)(float* values, const std::int64_t* sums, std::size_t count);
  double (*sum_of_squares)(const float* values, std::size_t count);

  /// PyTorch's formulas. Each writes how far every weight moved into `moves`.
  void (*sgd)(float* weights, float* velocity, const float* gradient, float* moves, std::size_t count,
              SgdStep step);
  void (*adamw)(float* weights, float* mean, float* variance, const float* gradient, float* moves,
                std::size_t count, AdamWStep step);
};

const TrainingKernels& training_kernels();

}  // namespace lockstep
