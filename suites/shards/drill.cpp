#include "suites/shards/drill.hpp"

#include <gtest/gtest.h>

#include "launch/hosts/gpus.hpp"
#include "suites/drills/training/training_drill.hpp"
#include "suites/shards/shards.hpp"

namespace lockstep::shards {

void test_drills(const Method& method, const Availability& library, const std::filesystem::path& folder) {
  if (most_ranks(library, {}) < 2)
    GTEST_SKIP() << "a drill takes two ranks, but " << too_few_gpus(library, {});
  // Every scenario where a reset is quick; a few where each loss takes a restart, or NCCL's start-up.
  const drill::Settings few{.ranks = std::min(3, most_ranks(library, {})), .rounds = 3};
  drill::TrainingDrill drill(library.recovery.reforms() && library.gpus == 0 ? drill::Settings() : few,
                             folder);
  const drill::Totals totals =
      drill.run(options_for(method.name), library.recovery,
                [](const drill::Round& round) { std::cout << describe(round) << std::endl; });
  EXPECT_TRUE(totals.passed()) << totals.text();
  EXPECT_GE(totals.kills, 3);
  EXPECT_GE(totals.resets, 3);
}

}  // namespace lockstep::shards
