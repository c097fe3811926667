#include "suites/sync/scenarios.hpp"

#include "collectives/communicator/access.hpp"
#include "collectives/engines/ranks.hpp"
#include "models/files.hpp"
#include "suites/sync/weight_sync.hpp"

namespace lockstep::testing {
namespace {

class Scenarios : public ::testing::TestWithParam<AccumulationScenario> {};

TEST_P(Scenarios, AreRight) {
  for (const World& world : {World{"shm", 1}, World{"shm", 2}, World{"tcp", 3}, World{"shm:ring", 5}}) {
    on_ranks(world, [](Communicator& comm) {
      for (const bool overlap : {false, true}) EXPECT_EQ(run_scenario(GetParam(), comm, overlap), "");
    });
  }
}

INSTANTIATE_TEST_SUITE_P(, Scenarios,
                         ::testing::ValuesIn(accumulation_scenarios().begin(),
                                             accumulation_scenarios().end()),
                         [](const auto& test) { return std::string(test.param.name); });

/// Doubles each sum of 32 floats or more, on every rank alike.
class Doubling : public Engine {
 public:
  explicit Doubling(std::unique_ptr<Engine> clean) : Engine(clean->info()), clean_(std::move(clean)) {}

  static void plant(Communicator& comm) {
    detail::Access::wrap(comm, [](auto clean) { return std::make_unique<Doubling>(std::move(clean)); });
  }

  std::unique_ptr<Engine> split(int color, const Membership& child) override {
    return clean_->split(color, child);
  }
  void poison(const Error& error) noexcept override { clean_->poison(error); }

  void run(const Call& call) override {
    clean_->run(call);
    if (call.type != DataType::float32 || call.count < 32) return;
    for (float& value : std::span(reinterpret_cast<float*>(call.out), call.count)) value *= 2;
  }

 private:
  std::unique_ptr<Engine> clean_;
};

TEST(ScenarioRuns, FailOnAnEngineThatSumsWrongly) {
  on_ranks({"shm", 2}, [](Communicator& comm) {
    Doubling::plant(comm);
    for (const AccumulationScenario& scenario : accumulation_scenarios()) {
      // These judge only the windows, or a direction.
      const auto name = scenario.name;
      if (name == "all_skip_together" || name == "schedule_advances_per_update" ||
          name == "clipped_after_summing")
        continue;
      EXPECT_NE(run_scenario(scenario, comm, false), "") << scenario.name;
    }
  });
}

using WeightSync = FileTest;

TEST_F(WeightSync, FailsOnAnEngineThatSumsWronglyThoughTheReplicasAgree) {
  on_ranks({"shm", 2}, [&](Communicator& comm) {
    Doubling::plant(comm);
    train_for_weight_sync(comm, folder());
  });
  const std::vector<SyncVerdict> verdicts = judge_weight_sync(2, folder());
  ASSERT_EQ(verdicts.size(), 2);
  EXPECT_EQ(verdicts[0].verdict.status, audit::Status::fail);
  EXPECT_EQ(verdicts[0].verdict.step, 1);
  EXPECT_EQ(verdicts[1].verdict.status, audit::Status::pass) << "exact mode sends no floats";
}

}  // namespace
}  // namespace lockstep::testing
