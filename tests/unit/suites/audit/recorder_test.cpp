// The installed recorder, judged by the auditor.
#include <cmath>
#include <filesystem>

#include <lockstep/recorder.hpp>

#include "simulated_job.hpp"

namespace lockstep::audit {
namespace {

class Recording : public AuditTest {
 protected:
  /// The ranks run one after another. An epoch is four steps of four samples.
  void run(int ranks, std::int64_t first_step, std::int64_t last_step, std::int64_t every = 1) {
    for (int rank = ranks - 1; rank >= 0; --rank) {
      std::array weights{first_step - 1};
      std::array momentum{keeps_momentum ? first_step - 1 : 0};
      Recorder recorder(
          job(), {.weights = {{"w", weights}}, .optimizer = {{"m", momentum}}},
          {.rank = rank, .ranks = ranks, .first_step = first_step, .every = every, .epoch_samples = 16});
      for (std::int64_t step = first_step; step <= last_step; ++step) {
        for (std::size_t i = rank; i < 4; i += ranks)
          recorder.samples(std::array{static_cast<std::size_t>((step - 1) % 4 * 4) + i}, (step - 1) / 4);
        weights[0] += rank == 1 && step == stray_step ? 2 : 1;
        ++momentum[0];
        recorder.step({.schedule = step - 1});
      }
      recorder.finish();
      EXPECT_EQ(recorder.error(), "");
    }
  }

  std::string job() { return folder() / "job"; }

  bool keeps_momentum = true;
  std::int64_t stray_step = 0;
};

TEST_F(Recording, RestartsOnOtherRanksPassEvenWithOneIdle) {
  run(2, 1, 6);
  run(5, 5, 9);
  run(5, 10, 12);
  const Report report = audit_job(job());
  EXPECT_TRUE(passes(report));
  EXPECT_EQ(verdict_of(report, "resets").message, "the state came through 2 resets");
}

TEST_F(Recording, ADroppedOptimizerIsFound) {
  run(2, 1, 6);
  keeps_momentum = false;
  run(2, 5, 9);
  EXPECT_TRUE(finds(audit_job(job()), {"resets", 5, 0, "tensor m"}));
}

TEST_F(Recording, SampledStepsBracketADivergence) {
  stray_step = 6;
  run(3, 1, 12, 5);
  EXPECT_TRUE(finds(audit_job(job()), {"replicas", 10, 1, "last seen equal at step 5"}));
}

TEST_F(Recording, WeightsThatCeaseToBeFiniteAreFound) {
  int jobs = 0;
  const auto audited = [&]<class T>(T first, T later) {
    const std::string path = folder() / std::to_string(++jobs);
    std::array<T, 2> weights{T{}, first};
    Recorder recorder(path, {.weights = {{"w", weights}}});
    recorder.step({.schedule = 0});
    weights[1] = later;
    recorder.step({.schedule = 1});
    recorder.finish();
    return audit_job(path);
  };
  const Expected found{"windows", 2, 0, "tensor w: it left weights that are not finite"};
  EXPECT_TRUE(finds(audited(1.0F, -NAN), found));
  EXPECT_TRUE(finds(audited(1.0, -HUGE_VAL), found));
  EXPECT_TRUE(finds(audited(Float16{}, Float16{0x7c00}), found));
  EXPECT_TRUE(finds(audited(BFloat16{0xff80}, BFloat16{0x7fc0}), found));
  EXPECT_TRUE(passes(audited(BFloat16{}, BFloat16{0xff7f})));
  EXPECT_TRUE(passes(audited(-INFINITY, -INFINITY)));
}

TEST_F(Recording, TroubleIsKeptFromTheJob) {
  Recorder homeless("/dev/null/job", {});
  homeless.step();
  homeless.finish();
  EXPECT_NE(homeless.error().find("cannot make the folder"), std::string::npos);

  Recorder misled(job(), {});
  misled.samples(std::array{std::size_t{1} << 32U}, 0);
  EXPECT_NE(misled.error().find("4294967296"), std::string::npos);
  EXPECT_NE(Recorder(job(), {}, {.generation = 0}).error().find("earlier run"), std::string::npos);
}

TEST_F(Recording, WrongArgumentsAreRefusedBeforeAnythingIsWritten) {
  const std::array<float, 1> data{};
  EXPECT_THROW(Recorder(job(), {}, {.rank = 2, .ranks = 2}), Error);
  EXPECT_THROW(Recorder(job(), {}, {.every = 0}), Error);
  EXPECT_THROW(Recorder(job(), {.weights = {{"w", data}, {"w", data}}}), Error);
  EXPECT_THROW(Recorder(job(), {.weights = {{"w", {data.data(), 1, Memory::device}}}}), Error);
  EXPECT_FALSE(std::filesystem::exists(job()));
}

}  // namespace
}  // namespace lockstep::audit
