#include "models/training/trainer/step_statistics.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

/// The tensors of the sums. All but the last hold one value, so each is also its own offset.
constexpr std::size_t loss_index = 0;
constexpr std::size_t veto_index = 1;
constexpr std::size_t statistics_index = 2;

}  // namespace

StepStatistics::StepStatistics(Communicator& comm, std::size_t statistics, std::size_t exact_terms)
    : sums_(comm, {{loss_index, 1}, {veto_index, 1}, {statistics_index, statistics}},
            {.exact_terms = exact_terms}),
      counted_(comm),
      means_(statistics_index + statistics) {}

void StepStatistics::add(double mean_loss, std::span<const float> statistics, double share) {
  const auto loss = static_cast<float>(mean_loss);
  sums_.add(loss_index, &loss, share);
  sums_.add(statistics_index, statistics.data(), share);
}

bool StepStatistics::share(bool sound) {
  const float veto = sound && !sums_.rejected() ? 0 : 1;
  sums_.add(veto_index, &veto, 1);
  sums_.seal_rest();
  counted_.all_reduce(sums_.raw());
  const std::span<const float> means = sums_.read({0, means_.size()}, means_);
  if (means.data() != means_.data()) std::ranges::copy(means, means_.begin());
  sums_.next_window();
  return means_[veto_index] == 0 &&
         std::ranges::all_of(means_, [](float mean) { return std::isfinite(mean); });
}

double StepStatistics::loss() const { return means_[veto_index] == 0 ? means_[loss_index] : std::nan(""); }

std::span<const float> StepStatistics::statistics() const {
  return std::span(means_).subspan(statistics_index);
}

}  // namespace lockstep
