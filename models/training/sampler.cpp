#include "models/training/sampler.hpp"

#include <algorithm>
#include <numeric>

#include "lib/aligned_memory.hpp"
#include "lib/hash.hpp"

namespace lockstep {

Sampler::Sampler(std::size_t samples, const TrainingConfig& config)
    : batch_(config.batch),
      seed_(config.seed),
      shuffle_(config.shuffle),
      steps_per_epoch_(static_cast<std::int64_t>(ceil_div(samples, batch_))),
      total_steps_(config.epochs > 0 ? config.epochs * steps_per_epoch_ : config.steps),
      order_(samples) {
  if (config.steps > 0) total_steps_ = std::min(total_steps_, config.steps);
}

Sampler::Indices Sampler::batch(std::int64_t step) {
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

std::vector<Sampler::Indices> deal(Sampler::Indices samples, std::size_t micro_batch, int rank, int ranks) {
  std::vector<Sampler::Indices> share;
  for (std::size_t first = rank * micro_batch; first < samples.size(); first += ranks * micro_batch) {
    share.push_back(samples.subspan(first, std::min(micro_batch, samples.size() - first)));
  }
  return share;
}

}  // namespace lockstep
