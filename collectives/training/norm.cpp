#include "collectives/training/norm.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "lib/kernels/training.hpp"

namespace lockstep {

void Norm::add(std::span<const float> values) {
  // A block's sum lies in [2^-298, 2^267]. Its leading 31 to 38 bits go to one word, which so has room for
  // 2^25 blocks.
  constexpr int kept_bits = 31;
  for (std::size_t first = 0; first < values.size(); first += block) {
    const double sum =
        training_kernels().sum_of_squares(&values[first], std::min(block, values.size() - first));
    if (!std::isfinite(sum)) {
      ++words_.back();
    } else if (sum > 0) {
      const int word = (std::ilogb(sum) + 1 - kept_bits - lowest_exponent) / word_step;
      words_.at(word) += std::llrint(std::ldexp(sum, -(lowest_exponent + word * word_step)));
    }
  }
}

double Norm::value() const {
  if (words_.back() != 0) return std::numeric_limits<double>::infinity();
  double sum = 0;
  int exponent = lowest_exponent;
  for (const std::int64_t word : words_) {
    sum += std::ldexp(static_cast<double>(word), exponent);
    exponent += word_step;
  }
  return std::sqrt(sum);
}

}  // namespace lockstep
