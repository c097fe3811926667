#include "models/training/observations.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

/// The tensors of the sums. All but the last hold one value, so each is also its own offset.
enum Slot : std::uint8_t { loss_slot, veto_slot, statistics_slot };

}  // namespace

Observations::Observations(Communicator& comm, std::size_t statistics, std::size_t exact_terms)
    : sums_(comm, {{loss_slot, 1}, {veto_slot, 1}, {statistics_slot, statistics}},
            {.exact_terms = exact_terms}),
      counted_(comm),
      means_(statistics_slot + statistics) {}

void Observations::add(double mean_loss, std::span<const float> statistics, double share) {
  const auto loss = static_cast<float>(mean_loss);
  sums_.add(loss_slot, &loss, share);
  sums_.add(statistics_slot, statistics.data(), share);
}

bool Observations::share(bool sound) {
  const float veto = sound && !sums_.rejected() ? 0 : 1;
  sums_.add(veto_slot, &veto, 1);
  sums_.seal_rest();
  counted_.all_reduce(sums_.raw());
  const std::span<const float> means = sums_.read({0, means_.size()}, means_);
  if (means.data() != means_.data()) std::ranges::copy(means, means_.begin());
  sums_.next_window();
  return means_[veto_slot] == 0 &&
         std::ranges::all_of(means_, [](float mean) { return std::isfinite(mean); });
}

double Observations::loss() const { return means_[veto_slot] == 0 ? means_[loss_slot] : std::nan(""); }

std::span<const float> Observations::statistics() const { return std::span(means_).subspan(statistics_slot); }

}  // namespace lockstep
