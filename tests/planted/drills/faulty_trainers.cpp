#include "tests/planted/drills/faulty_trainers.hpp"

#include <map>

namespace lockstep::planted {
namespace {

/// After a reset, it is `shift` batches from where it should be in the data.
template <int shift>
class Misplaced : public Trainer {
 public:
  Misplaced(const TrainingConfig& settings, const Dataset& data, OnWait on_wait)
      : Trainer(settings, data, std::move(on_wait)),
        loader_(data.train.size(), settings.batch, settings.seed) {}

  StateDigests connect(Communicator& group) override {
    if (state().steps > 0) shift_ = shift;
    return Trainer::connect(group);
  }

  StepPlan plan() override {
    const std::int64_t place = state().steps + 1 + shift_;
    const Sampler::Indices batch = loader_.batch(place);
    return {state().steps + 1, loader_.epoch_of(place),
            Sampler::deal(batch, config().micro_batch, comm().rank(), comm().size()), batch.size(),
            loader_.ends_epoch(place)};
  }

 private:
  Sampler loader_;
  int shift_ = 0;
};

class OptimizerNotSynced : public Trainer {
 public:
  using Trainer::Trainer;

  std::vector<StatePart> shared_state() override {
    std::vector<StatePart> parts = Trainer::shared_state();
    std::erase_if(parts, [](const StatePart& part) { return part.name == "optimizer"; });
    return parts;
  }
};

/// The gradients of a window that a reset cut short go into the next.
class StaleWindow : public Trainer {
 public:
  using Trainer::Trainer;

  StepResult step(const StepPlan& next) override {
    for (const auto& [tensor, gradient] : window_) sums().add(tensor, gradient.data(), 1);
    StepResult result = Trainer::step(next);
    window_.clear();
    return result;
  }

 protected:
  void take_gradient(std::size_t tensor, std::span<const float> gradient, const Pass& pass) override {
    window_.emplace_back(tensor, std::vector(gradient.begin(), gradient.end()));
    Trainer::take_gradient(tensor, gradient, pass);
  }

 private:
  std::vector<std::pair<std::size_t, std::vector<float>>> window_;
};

/// A worker that was dropped comes back, and the job takes the weights that it had.
class OldGeneration : public Trainer {
 public:
  using Trainer::Trainer;

  StateDigests connect(Communicator& group) override {
    // Those who stay never rise in rank.
    std::array returned{rank_ >= 0 && group.rank() > rank_ ? group.rank() : -1};
    rank_ = group.rank();
    group.all_reduce(returned, Op::max);
    if (returned[0] >= 0) {
      const std::span<float> weights = mutable_state().network.parameters();
      if (returned[0] == rank_) std::ranges::copy(old_, weights.begin());
      group.broadcast(weights, returned[0]);
    }
    return Trainer::connect(group);
  }

  void disconnect() override {
    const std::span<const float> weights = state().network.parameters();
    old_.assign(weights.begin(), weights.end());
    Trainer::disconnect();
  }

 private:
  int rank_ = -1;
  std::vector<float> old_;
};

}  // namespace

MakeTrainer faulty_trainer(const std::string& fault) {
  const std::map<std::string, MakeTrainer> makers{{"none", make_trainer<Misplaced<0>>},
                                                  {"epoch_repeated", make_trainer<Misplaced<-5>>},
                                                  {"batch_skipped", make_trainer<Misplaced<1>>},
                                                  {"optimizer_not_synced", make_trainer<OptimizerNotSynced>},
                                                  {"stale_window", make_trainer<StaleWindow>},
                                                  {"old_generation", make_trainer<OldGeneration>}};
  return makers.at(fault);
}

}  // namespace lockstep::planted
