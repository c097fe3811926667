#include <algorithm>
#include <numeric>

#include <lockstep/sampler.hpp>

#include "lib/aligned_memory.hpp"
#include "lib/fail.hpp"
#include "lib/hash.hpp"

namespace lockstep {

Sampler::Sampler(std::size_t samples, std::size_t batch, std::uint64_t seed, bool shuffle)
    : batch_(std::min(batch, samples)), seed_(seed), shuffle_(shuffle), order_(samples) {
  if (batch_ == 0) refuse("a sampler needs at least one sample, and a batch of at least one");
  steps_per_epoch_ = static_cast<std::int64_t>(ceil_div(samples, batch_));
}

Sampler::Indices Sampler::batch(std::int64_t step) {
  if (step < 1) refuse("steps count from 1, so there is no step {}", step);
  const std::int64_t epoch = epoch_of(step);
  if (epoch != ordered_epoch_) {
    std::iota(order_.begin(), order_.end(), 0);
    // Not std::shuffle, whose order differs between standard libraries.
    for (std::size_t left = order_.size(); shuffle_ && left > 1; --left) {
      std::swap(order_[left - 1], order_[fold(mix(seed_), epoch, left) % left]);
    }
    ordered_epoch_ = epoch;
  }
  const std::size_t first = static_cast<std::size_t>((step - 1) % steps_per_epoch_) * batch_;
  return Indices(order_).subspan(first, std::min(batch_, order_.size() - first));
}

std::vector<Sampler::Indices> Sampler::deal(Sampler::Indices samples, std::size_t micro_batch, int rank,
                                            int ranks) {
  if (micro_batch == 0 || rank < 0 || rank >= ranks)
    refuse("cannot deal micro-batches of {} to rank {} of {}", micro_batch, rank, ranks);
  std::vector<Sampler::Indices> share;
  for (std::size_t first = rank * micro_batch; first < samples.size(); first += ranks * micro_batch) {
    share.push_back(samples.subspan(first, std::min(micro_batch, samples.size() - first)));
  }
  return share;
}

}  // namespace lockstep
