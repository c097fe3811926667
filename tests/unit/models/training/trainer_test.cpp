#include <latch>

#include "models/training/threaded_training.hpp"

namespace lockstep::testing {
namespace {

/// Flips the last bit of one weight on one rank, after one step's update.
class FlipsABit : public Trainer {
 public:
  using Trainer::Trainer;
  bool is_culprit = false;

 protected:
  void update(std::span<const float> gradient, const StepInfo& info, StepResult& result) override {
    Trainer::update(gradient, info, result);
    if (!is_culprit || info.update != 35) return;
    Network& network = mutable_state().network;
    float& weight = network.parameter_tensors().at(2).in(network.parameters())[5];
    weight = std::nextafter(weight, 1.0F);
  }
};

TEST(Trainer, TheRunEndsAtTheFirstLimit) {
  EXPECT_EQ((TrainingConfig{.epochs = 2, .steps = 0}.total_steps(3)), 6);
  EXPECT_EQ((TrainingConfig{.epochs = 2, .steps = 5}.total_steps(3)), 5);
  EXPECT_EQ((TrainingConfig{.epochs = 2, .steps = 9}.total_steps(3)), 6);
  EXPECT_EQ((TrainingConfig{.epochs = 0, .steps = 9}.total_steps(3)), 9);
}

TEST(Replicas, ThePeriodicDigestNamesTheFirstStepRankAndTensor) {
  const Dataset data = small_data(30);
  for (const int culprit : {0, 2}) {
    on_ranks({"shm", 3}, [&](Communicator& comm) {
      FlipsABit trainer(comm, {.model = "lenet", .epochs = 100, .batch = 3, .micro_batch = 1}, data);
      trainer.is_culprit = comm.rank() == culprit;
      const Error error = error_of([&] { train_to_end(trainer, comm, data); });
      EXPECT_EQ(error.peer(), culprit);
      EXPECT_TRUE(mentions(error, "at step 35: rank " + std::to_string(culprit))) << error.what();
      EXPECT_TRUE(mentions(error, "in conv2.weight")) << error.what();
      EXPECT_LE(trainer.state().steps, 35 + DivergenceDetector::period);
    });
  }
}

TEST(Replicas, RankZerosValuesArriveBitForBit) {
  on_ranks({"tcp", 3}, [](Communicator& comm) {
    std::vector<float> values = comm.rank() == 0 ? std::vector{-0.0F, 1e-45F} : std::vector{NAN, 1.0F};
    copy_from_rank_zero(comm, values);
    EXPECT_TRUE(values[0] == 0 && std::signbit(values[0]));
    EXPECT_EQ(values[1], 1e-45F);
  });
}

/// Rank 1's gradient is infinite in the second step.
class MeetsInfinity : public Trainer {
 public:
  using Trainer::Trainer;

 protected:
  void take_gradient(std::size_t tensor, std::span<const float> gradient, const Pass& pass) override {
    std::vector<float> copy(gradient.begin(), gradient.end());
    if (state().steps == 1 && comm().rank() == 1 && tensor == 0) copy.back() = HUGE_VALF;
    Trainer::take_gradient(tensor, copy, pass);
  }
};

void expect_second_step_skipped(Communicator& comm, const TrainingConfig& config, const Dataset& data) {
  MeetsInfinity trainer(comm, config, data);
  trainer.start();
  const StepResult first = trainer.step(trainer.plan());
  const StepResult second = trainer.step(trainer.plan());
  const StepResult third = trainer.step(trainer.plan());
  EXPECT_TRUE(!first.skipped && second.skipped && !third.skipped);
  EXPECT_EQ(second.digests.parts, first.digests.parts);
  EXPECT_NE(third.digests.parts, first.digests.parts);
  EXPECT_EQ(third.schedule_position, 1);
  trainer.check_replicas();
}

TEST(Trainer, InfinityOnOneRankSkipsTheStepOnAllUnderEveryStrategy) {
  const Dataset data = small_data(18);
  for (const StrategyKind& kind : all_strategies()) {
    for (const bool exact : {false, true}) {
      if (exact && !kind.lossless) continue;
      SCOPED_TRACE(kind.name);
      const TrainingConfig config{.model = "lenet",
                                  .batch = 6,
                                  .micro_batch = 2,
                                  .exact = exact,
                                  .strategy = {std::string(kind.name)}};
      on_ranks({"shm", 3}, [&](Communicator& comm) { expect_second_step_skipped(comm, config, data); });
    }
  }
}

TEST(Trainer, AStepWhoseCommunicationFailsChangesNothing) {
  const Dataset data = small_data(8);
  std::latch stepped(2);
  on_ranks({"shm", 2}, [&](Communicator& comm) {
    Trainer trainer(comm, {.model = "resnet20", .batch = 4, .micro_batch = 2}, data);
    trainer.start();
    const StepResult first = trainer.step(trainer.plan());
    stepped.arrive_and_wait();
    if (comm.rank() == 1) comm.abort();
    EXPECT_THROW(trainer.step(trainer.plan()), Error);
    EXPECT_EQ(digest_state(trainer.state(), true).parts, first.digests.parts);
    EXPECT_EQ(trainer.plan().step, 2);
  });
}

TEST(Trainer, RunningStatisticsMoveOnceAStepByTheSampleWeightedMean) {
  const Dataset data = small_data(8);
  const TrainingConfig config{
      .model = "resnet20", .steps = 1, .batch = 8, .micro_batch = 3, .shuffle = false};
  Network network(network_options(config, data));
  std::vector<float> expected(network.buffers().begin(), network.buffers().end());
  for (float& value : expected) value *= 0.9F;
  Batch batch;
  for (const std::vector<std::size_t>& samples : {std::vector<std::size_t>{0, 1, 2}, {3, 4, 5}, {6, 7}}) {
    data.train.fill(samples, batch);
    network.train(batch);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      expected[i] += 0.1F * network.batch_statistics()[i] * static_cast<float>(samples.size()) / 8;
    }
  }
  EXPECT_LT(distance(train_on_threads(2, config, data).buffers, expected), 1e-5);
}

// pytorch 22192 and 74944: ranks with 6 and 2 samples, and with 4 and none.
TEST(Trainer, SynchronisedBatchNormHasTheStatisticsOfTheJoinedBatch) {
  const Dataset data = small_data(8);
  for (const auto& [batch, share] : {std::pair<std::size_t, std::size_t>(8, 6), {4, 4}}) {
    TrainingConfig config{.model = "resnet20", .steps = 1, .batch = batch, .micro_batch = batch};
    const Trained joined = train_on_threads(1, config, data);
    config.micro_batch = share;
    if (share < batch) {
      EXPECT_GT(distance(train_on_threads(2, config, data).buffers, joined.buffers), 1e-3);
    }
    config.sync_batch_norm = true;
    config.strategy.buckets = {.bytes = 4096, .overlap = true};
    const Trained shared = train_on_threads(2, config, data);
    EXPECT_LT(distance(shared.buffers, joined.buffers), 1e-5);
    EXPECT_LT(distance(shared.losses, joined.losses), 1e-5);
    // A ReLU whose input is within rounding of zero may fall on either side.
    EXPECT_LT(distance(shared.weights, joined.weights), 2e-3);
  }
}

TEST(Trainer, ClippingBoundsTheUpdateAndTheNormIsTakenBeforeIt) {
  const Dataset data = small_data(8);
  on_ranks({"shm", 2}, [&](Communicator& comm) {
    Trainer trainer(comm,
                    {.batch = 8, .micro_batch = 2, .optimizer = {.clip_norm = 0.01}, .schedule = {.rate = 2}},
                    data);
    trainer.start();
    const StepResult result = trainer.step(trainer.plan());
    EXPECT_GT(result.gradient_norm, 0.1);
    EXPECT_NEAR(result.update_norm, 0.02, 1e-7);
  });
}

}  // namespace
}  // namespace lockstep::testing
