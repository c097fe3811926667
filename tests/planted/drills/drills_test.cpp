// Real drills on jobs with a planted fault. This program is their worker too, and finds the fault in a
// variable.

#include <gtest/gtest.h>

#include <filesystem>

#include "launch/task.hpp"
#include "suites/drills/breakpoints.hpp"
#include "suites/drills/training/training_drill.hpp"
#include "suites/training/worker.hpp"
#include "tests/planted/drills/faulty_trainers.hpp"

namespace lockstep::planted {
namespace {

constexpr const char* fault_variable = "PLANTED_TRAINER";

drill::Round drill_with(const std::string& fault, const std::string& script) {
  setenv(fault_variable, fault.c_str(), 1);
  const std::filesystem::path folder = std::filesystem::absolute("drill." + fault);
  std::filesystem::remove_all(folder);
  std::optional<drill::Round> finished;
  drill::TrainingDrill({.ranks = 3, .script = drill::parse_script(script)}, folder)
      .run({"shm", {.method = "shm"}}, {.creates = true},
           [&](const drill::Round& round) { finished = round; });
  std::cout << describe(finished.value()) << '\n';
  return *finished;
}

void expect_caught(const drill::Round& round, const std::string& check, const std::string& cause) {
  EXPECT_EQ(round.verdict.status, audit::Status::fail);
  EXPECT_EQ(round.verdict.check, check);
  EXPECT_NE(round.verdict.cause.find(cause), std::string::npos);
  EXPECT_NE(describe(round).find("lockstep drill --method shm --ranks 3 --fault "), std::string::npos);
}

TEST(drills, ATrainerWithNoFaultPassesTheSameScripts) {
  EXPECT_TRUE(drill_with("none", "kill:1@6:collective,join@9").passed());
}

TEST(drills, AFaultDoesNotShowWithoutAReset) {
  for (const char* fault : {"batch_skipped", "optimizer_not_synced", "stale_window"})
    EXPECT_TRUE(drill_with(fault, "stall:1@3:collective").passed()) << fault;
}

TEST(drills, AnEpochRepeated) {
  const drill::Round round = drill_with("epoch_repeated", "kill:1@6:collective");
  expect_caught(round, "samples", "the restart repeats it");
  EXPECT_EQ(round.verdict.step, 6);
}

TEST(drills, ABatchSkipped) {
  expect_caught(drill_with("batch_skipped", "kill:1@3:collective"), "samples", "batches were skipped");
}

TEST(drills, OptimizerStateNotSynced) {
  const drill::Round round = drill_with("optimizer_not_synced", "kill:1@3:collective,join@6");
  EXPECT_EQ(round.verdict.rank, 2);
  EXPECT_EQ(round.verdict.tensor, "moments");
  expect_caught(round, "resets", "the optimizer's state");
}

TEST(drills, AStaleWindowKept) {
  const drill::Round round = drill_with("stale_window", "kill:1@3:collective");
  expect_caught(round, "reference", "a window that was not cleared");
  EXPECT_EQ(round.verdict.step, 3);
}

TEST(drills, AnOldGenerationAccepted) {
  expect_caught(drill_with("old_generation", "wake:0@3:collective,join@8"), "resets", "an older generation");
}

}  // namespace
}  // namespace lockstep::planted

int main(int argc, char** argv) {
  using namespace lockstep;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 3 || words[0] != "worker") {
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
  }
  if (words[1] == TrainTask::name) return TaskRunner(train_worker).run(words[2]), 0;
  const auto task = task_from<drill::DrillTask>(words[2]);
  drill::set_breakpoints(task.script, task.traits, reply<drill::DrillTask>);
  try {
    train_rank(task.training, reply<drill::DrillTask>,
               planted::faulty_trainer(getenv(planted::fault_variable)));
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
