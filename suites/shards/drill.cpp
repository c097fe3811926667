#include "suites/shards/drill.hpp"

#include <gtest/gtest.h>

#include "suites/checks/drill/training/training_drill.hpp"

namespace lockstep::shards {

void test_drills(const Method& method, const Availability& library, const std::filesystem::path& folder) {
  // Every scenario where a reset is quick; a few where each loss takes a restart.
  drill::TrainingDrill drill(
      library.recovery.reforms() ? drill::Settings() : drill::Settings{.ranks = 3, .rounds = 3}, folder);
  const drill::Tally tally =
      drill.run({.method = method.name}, library.recovery,
                [](const drill::Round& round) { std::cout << describe(round) << std::endl; });
  EXPECT_TRUE(tally.passed()) << tally.text();
  EXPECT_GE(tally.kills, 3);
  EXPECT_GE(tally.resets, 3);
}

}  // namespace lockstep::shards
