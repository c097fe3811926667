#include "simulated_job.hpp"

namespace lockstep::audit {
namespace {

using history::Commit;

class Reference : public AuditTest {
 protected:
  Report compare(Settings settings = {}) {
    settings.reference = saved(reference);
    return audit_job(saved(job), settings);
  }

  void use_floats() {
    job.each_rank([](SimulatedRank& rank) { rank.header.exact = false; });
    job.each_commit(1, [](Commit& commit) { commit.state.weights[0].value += " rounded otherwise"; });
  }

  void scale(std::optional<double> Commit::*metric, std::int64_t from, double factor) {
    job.each_commit(from, [&](Commit& commit) { (commit.*metric).value() *= factor; });
  }

  SimulatedJob job{3};
  SimulatedJob reference{1};
};

TEST_F(Reference, ExactRunsMustHaveTheSameBitsAtEveryStep) {
  EXPECT_TRUE(finds(compare(), {"reference", none, none, "the same bits after 12 steps", Status::pass}));
  job.each_rank([](SimulatedRank& rank) { rank.commit(11).state.weights[1].value = "other"; });
  const Report report = compare();
  EXPECT_TRUE(finds(report, {"reference", 11, 0, "fc2.weight"}));
  EXPECT_EQ(verdict_of(report, "replicas").status, Status::pass);
}

TEST_F(Reference, AShardedOptimizerIsNotCompared) {
  job.each_commit(1, [](Commit& commit) { commit.state.optimizer.clear(); });
  EXPECT_TRUE(passes(compare()));
}

TEST_F(Reference, ExactRunsOfDifferentLengthsNeedALimit) {
  for (const int steps : {9, 15}) {
    reference = SimulatedJob(1, steps);
    EXPECT_TRUE(
        finds(compare(), {"reference", std::min(steps, 12) + 1, none, "--steps", Status::inconclusive}));
    EXPECT_TRUE(passes(compare({.steps = 9})));
  }
}

TEST_F(Reference, AFloatRunIsHeldToAToleranceOverItsFirstSteps) {
  use_floats();
  scale(&Commit::loss, 1, 1.005);
  scale(&Commit::loss, 4, 1.5);
  EXPECT_TRUE(passes(compare()));
  EXPECT_TRUE(finds(compare({.steps = 5}), {"reference", 4, none, "the loss is"}));
  EXPECT_TRUE(finds(compare({.tolerance = 0.001}), {"reference", 1, none, "the loss is 2.01"}));
}

TEST_F(Reference, RanksMayRecordTheLossOfTheirOwnShare) {
  use_floats();
  job.rank(0).commit(1).loss = 1;
  job.rank(2).commit(1).loss = 3;
  EXPECT_TRUE(passes(compare()));
}

TEST_F(Reference, TheFactorNamesTheCause) {
  const std::vector<std::pair<double, const char*>> causes{{3, "3 times too large, the number of ranks"},
                                                           {0.5, "2 times too small, the number of passes"},
                                                           {6, "ranks times passes"},
                                                           {1.2, "not weighted by their samples"}};
  for (const auto& [factor, cause] : causes) {
    job = SimulatedJob(3);
    use_floats();
    scale(&Commit::gradient_norm, 2, factor);
    EXPECT_TRUE(finds(compare(), {"reference", 2, none, cause}));
  }
  scale(&Commit::update_norm, 1, 1.2);
  EXPECT_TRUE(finds(compare(), {"reference", 1, none, "clipping"}));
}

TEST_F(Reference, SamplesAndRatesAreComparedToTheEndOfAFloatRun) {
  use_floats();
  scale(&Commit::rate, 12, 0.9);
  EXPECT_TRUE(finds(compare(), {"reference", 12, none, "the rate is"}));
  std::swap(job.rank(0).samples(8)[0], job.rank(0).samples(9)[0]);
  EXPECT_TRUE(finds(compare(), {"reference", 8, none, "samples are not the reference's"}));
}

TEST_F(Reference, OtherInitialWeightsAreNamed) {
  job.each_rank([](SimulatedRank& rank) { rank.header.state.weights[0].value = "other"; });
  job.each_commit(1, [](Commit& commit) { commit.state.weights[0].value = "other"; });
  EXPECT_TRUE(finds(compare(), {"reference", 1, 0, "start from different weights"}));
}

TEST_F(Reference, OnlyFiguresThatBothRunsHaveAreClaimed) {
  use_floats();
  EXPECT_EQ(verdict_of(compare(), "reference").message,
            "the gradient's norm, the loss and the update's norm within 1% over 3 steps");
  job.each_commit(1, [](Commit& commit) { commit.loss.reset(); });
  reference.each_commit(2, [](Commit& commit) { commit.update_norm.reset(); });
  EXPECT_EQ(verdict_of(compare(), "reference").message,
            "the gradient's norm and the update's norm (in 1) within 1% over 3 steps");
}

TEST_F(Reference, FewerStepsThanWereAskedForAreInconclusive) {
  use_floats();
  reference = SimulatedJob(1, 4);
  EXPECT_TRUE(passes(compare()));
  EXPECT_TRUE(finds(compare({.steps = 6}), {"reference", 5, none, "stopped early", Status::inconclusive}));
}

TEST_F(Reference, TheRunThatAJobWasResumedFromShowsNothing) {
  use_floats();
  const std::string first = saved(job);
  job.run(2, 13, 15);
  job.generations.pop_front();
  const std::string second = saved(job);
  std::filesystem::copy(first, second);
  EXPECT_TRUE(finds(audit_job(second, {.reference = first}),
                    {"reference", none, none, "one recording", Status::inconclusive}));
}

TEST_F(Reference, NothingToCompareIsInconclusive) {
  reference.each_commit(1, [](Commit& commit) { commit = {.step = commit.step}; });
  EXPECT_TRUE(finds(compare(), {"reference", none, none, "no step that has digests", Status::inconclusive}));
  use_floats();
  EXPECT_TRUE(finds(compare(), {"reference", none, none, "a loss or a norm", Status::inconclusive}));
  reference = SimulatedJob(2);
  reference.generations.back().pop_back();
  EXPECT_TRUE(finds(compare(), {"reference", 1, 1, "in the reference", Status::inconclusive}));
}

}  // namespace
}  // namespace lockstep::audit
