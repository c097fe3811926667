// Each kind of training fault, planted in a trainer that exists only here. The auditor must name its first
// bad step from the histories alone.

#include <gtest/gtest.h>

#include <algorithm>

#include "lib/kernels/narrow_float.hpp"
#include "models/files.hpp"
#include "models/training/threaded_training.hpp"
#include "suites/audit/audit.hpp"

namespace lockstep::testing {
namespace {

using Gradient = std::span<const float>;

/// An epoch has batches of 14, 14, 14 and 3. In a full one rank 0 has 4 + 4 samples and rank 1 has 4 + 2; in
/// the last, rank 1 has none.
constexpr std::size_t epoch_samples = 45;
constexpr int short_step = 4;
/// Where a fault starts, unless the data decide that.
constexpr int bad_step = 3;

/// Right in every way. Its gradient is infinite on rank 1 in step 6, which a right trainer survives.
class Sound : public Trainer {
 public:
  using Trainer::Trainer;
  static constexpr int infinite_step = 6;

  /// The auditor is under test, so the trainer's own check stays out of it.
  void check_replicas() override {}

 protected:
  [[nodiscard]] std::int64_t now() const { return state().steps + 1; }
  [[nodiscard]] bool is_bad() const { return now() >= bad_step; }

  virtual void change(std::vector<float>& /*gradient*/, std::size_t /*tensor*/, const Pass& /*pass*/) {}

  void take_gradient(std::size_t tensor, Gradient gradient, const Pass& pass) override {
    std::vector<float> copy(gradient.begin(), gradient.end());
    if (now() == infinite_step && comm().rank() == 1) copy.front() = HUGE_VALF;
    change(copy, tensor, pass);
    Trainer::take_gradient(tensor, copy, pass);
  }
};

/// horovod 3496: the weights move once for each pass.
class UpdatesEveryPass : public Sound {
  using Sound::Sound;
  void update(Gradient gradient, const StepInfo& info, StepResult& result) override {
    for (int pass = 0; pass < (is_bad() ? 2 : 1); ++pass) Sound::update(gradient, info, result);
  }
};

/// horovod 3504: a skipped window's sums stay for the next.
class KeepsASkippedWindow : public Sound {
  using Sound::Sound;
  void change(std::vector<float>& gradient, std::size_t /*tensor*/, const Pass& /*pass*/) override {
    if (now() == infinite_step + 1 && comm().rank() == 1) gradient.front() += HUGE_VALF;
  }
};

/// horovod 3783: another accumulator's passes count too, so the window closes early.
class ClosesEarly : public Sound {
  using Sound::Sound;
  StepPlan plan() override {
    StepPlan next = Sound::plan();
    if (now() == bad_step) next.micro_batches.resize(1);
    return next;
  }
};

/// horovod 2647: a rank decides for itself to skip.
class SkipsAlone : public Sound {
  using Sound::Sound;
  Gradient combine(const StepInfo& info, StepResult& result) override {
    const Gradient gradient = Sound::combine(info, result);
    result.skipped |= now() == bad_step && comm().rank() == 1;
    return gradient;
  }
};

/// transformers 34191: each of the four passes counts the same, whatever its samples.
class MeanOfMeans : public Sound {
  using Sound::Sound;
  void change(std::vector<float>& gradient, std::size_t /*tensor*/, const Pass& pass) override {
    const double wrong = 1 / (4 * static_cast<double>(pass.samples.size()) * pass.weight);
    for (float& value : gradient) value *= is_bad() ? static_cast<float>(wrong) : 1;
  }
};

/// transformers 39659: a short window is divided by a full one's size.
class DilutesTheShortWindow : public Sound {
  using Sound::Sound;
  void change(std::vector<float>& gradient, std::size_t /*tensor*/, const Pass& pass) override {
    for (float& value : gradient) value *= static_cast<float>(1 / (pass.weight * 14));
  }
};

/// transformers 22098: an epoch's last passes are still there in the next one's first window.
class CarriesOverTheEpoch : public Sound {
  using Sound::Sound;
  StepPlan plan() override {
    StepPlan next = Sound::plan();
    if (next.micro_batches.empty()) return next;
    if (now() == short_step) left_.assign(next.micro_batches[0].begin(), next.micro_batches[0].end());
    if (now() == short_step + 1 && !left_.empty()) next.micro_batches.emplace_back(left_);
    return next;
  }
  std::vector<std::size_t> left_;
};

/// accelerate 641: each pass is clipped, and not the sum.
class ClipsEachPass : public Sound {
  using Sound::Sound;
  void change(std::vector<float>& gradient, std::size_t /*tensor*/, const Pass& /*pass*/) override {
    Norm norm;
    norm.add(gradient);
    const auto factor = static_cast<float>(clip_factor(norm.value(), config().optimizer.clip_norm));
    for (float& value : gradient) value *= is_bad() ? factor : 1;
  }
};

/// accelerate 963: the schedule advances with every pass.
class AdvancesPerPass : public Sound {
  using Sound::Sound;
  [[nodiscard]] std::int64_t schedule_position() const override { return 2 * state().updates; }
};

/// DeepSpeed 7985: the last pass is added after the ranks have communicated.
class KeepsTheLastPass : public Sound {
  using Sound::Sound;
  void change(std::vector<float>& gradient, std::size_t tensor, const Pass& pass) override {
    if (!is_bad() || !pass.is_last) return;
    std::ranges::swap_ranges(gradient, sums().tensors()[tensor].in(std::span(kept_)));
  }
  Gradient combine(const StepInfo& info, StepResult& result) override {
    const Gradient shared = Sound::combine(info, result);
    std::ranges::transform(shared, kept_, total_.begin(), std::plus());
    std::ranges::fill(kept_, 0.0F);
    return total_;
  }
  std::vector<float> kept_ = std::vector<float>(state().network.parameters().size());
  std::vector<float> total_ = kept_;
};

/// DeepSpeed 1800: passes are kept in the wire's 16 bits.
class AccumulatesNarrowly : public Sound {
  using Sound::Sound;
  void change(std::vector<float>& gradient, std::size_t /*tensor*/, const Pass& /*pass*/) override {
    for (float& value : gradient)
      value = is_bad() ? BFloat16Format::widen(BFloat16Format::narrow(value)) : value;
  }
};

/// pytorch 38174, neoml 1110: a rank without a batch takes no update.
class IdleRankStandsStill : public Sound {
  using Sound::Sound;
  void update(Gradient gradient, const StepInfo& info, StepResult& result) override {
    if (info.own_samples > 0) Sound::update(gradient, info, result);
  }
};

/// neoml 1110: a replica keeps the weights that it was made with.
class StartsApart : public Sound {
  using Sound::Sound;
  StateDigests start() override { return digest_state(state(), true); }
};

/// analytics-zoo 3187: nothing is sent, and each rank's loss still falls.
class TrainsApart : public Sound {
  using Sound::Sound;
  struct Silent : Strategy {
    using Strategy::Strategy;
    void exchange(GradientSum& /*sums*/, const StepInfo& /*info*/) override {}
  };
  StepPlan plan() override {
    if (now() == bad_step) strategy() = std::make_unique<Silent>(comm(), strategy()->owned().count);
    return Sound::plan();
  }
};

/// pytorch 22192: BatchNorm was to be synchronised, and each rank uses its own statistics.
class NormalisesAlone : public Sound {
  using Sound::Sound;
  void sum_over_ranks(std::span<double> statistics) override {
    if (now() != bad_step) Sound::sum_over_ranks(statistics);
  }
};

class Planted : public FileTest {
 protected:
  /// Trains it beside a sound trainer, and audits its histories against those.
  template <class Faulty>
  audit::Report audited() {
    const Dataset data = small_data(epoch_samples);
    config.history = folder() / "sound";
    train_on_threads<Sound>(2, config, data);
    config.history = folder() / "faulty";
    train_on_threads<Faulty>(2, config, data);
    return audit::audit_job(folder() / "faulty", {.reference = folder() / "sound"});
  }

  template <class Faulty>
  void expect_caught(std::string_view check, std::int64_t step) {
    const audit::Report report = audited<Faulty>();
    EXPECT_FALSE(report.passed());
    for (const Record& record : audit::records_of(report)) {
      if (record.text("check") != check) continue;
      ASSERT_EQ(record.text("status"), "fail") << record.json();
      EXPECT_EQ(record.integer("step"), step) << record.json();
      return;
    }
    ADD_FAILURE() << "no verdict on " << check;
  }

  TrainingConfig config{.model = "lenet",
                        .epochs = 2,
                        .batch = 14,
                        .micro_batch = 4,
                        .exact = true,
                        .optimizer = {.clip_norm = 0.05},
                        .schedule = {.name = "cosine"}};
};

TEST_F(Planted, NothingPasses) { EXPECT_TRUE(audited<Sound>().passed()); }
TEST_F(Planted, UpdatesEveryPass) { expect_caught<UpdatesEveryPass>("windows", bad_step); }
TEST_F(Planted, KeepsASkippedWindow) {
  expect_caught<KeepsASkippedWindow>("reference", Sound::infinite_step + 1);
}
TEST_F(Planted, ClosesEarly) { expect_caught<ClosesEarly>("windows", bad_step); }
TEST_F(Planted, SkipsAlone) { expect_caught<SkipsAlone>("replicas", bad_step); }
TEST_F(Planted, MeanOfMeans) { expect_caught<MeanOfMeans>("reference", bad_step); }
TEST_F(Planted, DilutesTheShortWindow) { expect_caught<DilutesTheShortWindow>("reference", short_step); }
TEST_F(Planted, CarriesOverTheEpoch) { expect_caught<CarriesOverTheEpoch>("windows", short_step + 1); }
TEST_F(Planted, ClipsEachPass) { expect_caught<ClipsEachPass>("reference", bad_step); }
TEST_F(Planted, AdvancesPerPass) { expect_caught<AdvancesPerPass>("schedule", 2); }
TEST_F(Planted, KeepsTheLastPass) { expect_caught<KeepsTheLastPass>("replicas", bad_step); }
TEST_F(Planted, AccumulatesNarrowly) { expect_caught<AccumulatesNarrowly>("reference", bad_step); }
TEST_F(Planted, IdleRankStandsStill) { expect_caught<IdleRankStandsStill>("replicas", short_step); }
TEST_F(Planted, StartsApart) { expect_caught<StartsApart>("replicas", 0); }
TEST_F(Planted, TrainsApart) { expect_caught<TrainsApart>("replicas", bad_step); }

TEST_F(Planted, NormalisesAlone) {
  config.model = "resnet20";
  config.steps = bad_step;
  config.exact = false;
  config.sync_batch_norm = true;
  expect_caught<NormalisesAlone>("reference", bad_step);
}

}  // namespace
}  // namespace lockstep::testing
