// Top-k with error feedback. Each rank adds its share of the gradient to what it has not yet sent, and sends
// the k largest elements of that; of equal ones, the earlier. All ranks add these up in rank order.

#include <algorithm>
#include <bit>
#include <cmath>

#include "lib/fail.hpp"
#include "lib/kernels/training.hpp"
#include "models/training/strategy.hpp"

namespace lockstep {
namespace {

struct Entry {
  std::uint32_t index;
  float value;
};

/// Orders like the absolute value, with infinity and NaN above all else. Those are so always sent, and every
/// rank then skips the step.
std::uint32_t magnitude(float value) { return std::bit_cast<std::uint32_t>(value) & 0x7fffffffU; }

/// A histogram of the leading bits rules out most elements, so that few are left to sort.
void find_largest(std::span<const float> values, std::size_t count, std::vector<Entry>& largest) {
  constexpr int dropped_bits = 20;
  std::array<std::size_t, std::size_t{1} << (31 - dropped_bits)> histogram{};
  for (const float value : values) ++histogram[magnitude(value) >> dropped_bits];
  std::size_t cut = histogram.size();
  for (std::size_t above = 0; above < count;) above += histogram[--cut];

  largest.clear();
  for (std::uint32_t i = 0; i < values.size(); ++i) {
    if (magnitude(values[i]) >> dropped_bits >= cut) largest.push_back({i, values[i]});
  }
  std::ranges::nth_element(
      largest, largest.begin() + static_cast<std::ptrdiff_t>(count), std::greater(),
      [](const Entry& entry) { return std::pair(magnitude(entry.value), ~entry.index); });
  largest.resize(count);
}

Buffer as_words(std::vector<Entry>& entries) { return {entries.data(), 2 * entries.size(), DataType::int32}; }

class TopK : public Strategy {
 public:
  TopK(Communicator& comm, std::size_t weights, double density)
      : Strategy(comm, weights),
        count_(static_cast<std::size_t>(std::ceil(density * static_cast<double>(weights)))),
        unsent_(weights),
        staged_(weights),
        everyones_(count_ * comm.size()) {}

  void exchange(GradientSum& sums, const StepInfo& /*info*/) override {
    const std::span<float> gradient = sums.floats();
    staged_ = unsent_;
    training_kernels().accumulate(staged_.data(), gradient.data(), staged_.size(), 1, true);
    find_largest(staged_, count_, own_);
    for (const Entry& entry : own_) staged_[entry.index] = 0;

    comm().all_gather(as_words(own_), as_words(everyones_));
    std::ranges::fill(gradient, 0.0F);
    for (const auto [index, value] : everyones_) {
      if (index >= gradient.size())
        fail(ErrorCode::mismatch, "all_gather delivered an index that nobody sent");
      gradient[index] += value;
    }
  }

  /// A step that is skipped does not come here, and so leaves no trace in what is unsent.
  bool publish(std::span<float> /*weights*/, const StepInfo& /*info*/) override {
    unsent_.swap(staged_);
    return true;
  }

 private:
  std::size_t count_;
  std::vector<float> unsent_;
  std::vector<float> staged_;
  std::vector<Entry> own_;
  std::vector<Entry> everyones_;
};

}  // namespace

std::unique_ptr<Strategy> make_dgc(Communicator& comm, std::size_t weights, const StrategyConfig& config) {
  return std::make_unique<TopK>(comm, weights, config.density);
}

}  // namespace lockstep
