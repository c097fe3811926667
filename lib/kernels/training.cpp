#include "lib/kernels/training.hpp"

#include <array>
#include <cmath>

#include "lib/kernels/terms.hpp"

// The same targets as simd.cpp.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/kernels/training.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

void accumulate(float* sums, const float* values, std::size_t count, float weight, bool add) {
  if (add) {
    for (std::size_t i = 0; i < count; ++i) sums[i] = add_term(sums[i], weight, values[i]);
  } else {
    for (std::size_t i = 0; i < count; ++i) sums[i] = first_term(weight, values[i]);
  }
}

bool accumulate_fixed(std::int64_t* HWY_RESTRICT sums, const float* HWY_RESTRICT values, std::size_t count,
                      double weight, double bound, bool add) {
  const std::int64_t kept = add ? -1 : 0;
  std::int64_t rejected = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const FixedTerm term = fixed_term(weight, values[i], bound);
    sums[i] = (sums[i] & kept) + term.units;
    rejected |= term.rejected;
  }
  return rejected == 0;
}

void from_fixed(float* HWY_RESTRICT values, const std::int64_t* HWY_RESTRICT sums, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) values[i] = float_of_fixed(sums[i]);
}

double sum_of_squares(const float* values, std::size_t count) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  const std::size_t lanes = hn::Lanes(wide);
  std::array sums{hn::Zero(wide), hn::Zero(wide), hn::Zero(wide), hn::Zero(wide)};
  std::size_t i = 0;
  while (i + sums.size() * lanes <= count) {
    for (auto& sum : sums) {
      const auto value = hn::PromoteTo(wide, hn::LoadU(narrow, values + i));
      sum = hn::MulAdd(value, value, sum);
      i += lanes;
    }
  }
  const auto all = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  double total = hn::GetLane(hn::SumOfLanes(wide, all));
  for (; i < count; ++i) total += square_of(values[i]);
  return total;
}

/// The moments of a weight that gets no gradient decay into subnormals and stay there, where many CPUs
/// are a hundred times slower.
HWY_INLINE float flush_tiny(float value) { return std::fabs(value) < 1e-30F ? 0.0F : value; }

void sgd(float* HWY_RESTRICT weights, float* HWY_RESTRICT velocity, const float* HWY_RESTRICT gradient,
         float* HWY_RESTRICT moves, std::size_t count, SgdStep step) {
  for (std::size_t i = 0; i < count; ++i) {
    const float slope = step.scale * gradient[i] + step.weight_decay * weights[i];
    const float speed = flush_tiny(step.momentum * velocity[i] + slope);
    velocity[i] = speed;
    moves[i] = step.rate * (step.nesterov ? slope + step.momentum * speed : speed);
    weights[i] -= moves[i];
  }
}

void adamw(float* HWY_RESTRICT weights, float* HWY_RESTRICT mean, float* HWY_RESTRICT variance,
           const float* HWY_RESTRICT gradient, float* HWY_RESTRICT moves, std::size_t count, AdamWStep step) {
  for (std::size_t i = 0; i < count; ++i) {
    const float slope = step.scale * gradient[i];
    mean[i] = flush_tiny(step.beta1 * mean[i] + step.gain1 * slope);
    variance[i] = flush_tiny(step.beta2 * variance[i] + step.gain2 * slope * slope);
    const float spread = std::sqrt(variance[i]) * step.correction + step.epsilon;
    const float next = weights[i] * step.shrink - step.step_size * mean[i] / spread;
    moves[i] = weights[i] - next;
    weights[i] = next;
  }
}

TrainingKernels training_table() {
  return {accumulate, accumulate_fixed, from_fixed, sum_of_squares, sgd, adamw};
}

}  // namespace
}  // namespace lockstep::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep {

HWY_EXPORT(training_table);

const TrainingKernels& training_kernels() {
  static const TrainingKernels best = HWY_DYNAMIC_DISPATCH(training_table)();
  return best;
}

}  // namespace lockstep
#endif
