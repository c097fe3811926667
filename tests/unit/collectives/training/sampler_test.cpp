#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <lockstep/sampler.hpp>

namespace lockstep {
namespace {

std::vector<std::size_t> copy_of(Sampler::Indices indices) { return {indices.begin(), indices.end()}; }

RC_GTEST_PROP(Sampler, AnEpochDealsEachSampleOnceToAnyNumberOfRanks, (std::uint64_t seed)) {
  const auto samples = *rc::gen::inRange<std::size_t>(1, 200);
  const auto batch = *rc::gen::inRange<std::size_t>(1, 50);
  const auto micro_batch = *rc::gen::inRange<std::size_t>(1, batch + 1);
  const int ranks = *rc::gen::inRange(1, 9);
  Sampler sampler(samples, batch, seed);
  std::vector<int> uses(2 * samples);
  for (std::int64_t step = 1; step <= 2 * sampler.steps_per_epoch(); ++step) {
    for (int rank = 0; rank < ranks; ++rank) {
      for (const auto part : Sampler::deal(sampler.batch(step), micro_batch, rank, ranks)) {
        RC_ASSERT(!part.empty() && part.size() <= micro_batch);
        for (const std::size_t sample : part) ++uses.at(sampler.epoch_of(step) * samples + sample);
      }
    }
  }
  RC_ASSERT(uses == std::vector<int>(uses.size(), 1));
}

TEST(Sampler, AStepsSamplesDependOnTheSeedAndTheEpochButNotOnEarlierCalls) {
  Sampler sampler(100, 25, 1);
  const auto fifth = copy_of(sampler.batch(5));
  EXPECT_NE(copy_of(sampler.batch(1)), fifth);
  EXPECT_EQ(copy_of(sampler.batch(5)), fifth);
  EXPECT_NE(copy_of(Sampler(100, 25, 2).batch(5)), fifth);
}

TEST(Sampler, KeepsTheFilesOrderWhenAsked) {
  Sampler sampler(5, 3, 0, false);
  EXPECT_EQ(copy_of(sampler.batch(3)), (std::vector<std::size_t>{0, 1, 2}));
  EXPECT_EQ(copy_of(sampler.batch(4)), (std::vector<std::size_t>{3, 4}));
}

}  // namespace
}  // namespace lockstep
