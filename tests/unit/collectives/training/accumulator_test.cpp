// What the scenarios in suites/sync leave out.

#include <array>
#include <latch>

#include "collectives/engines/ranks.hpp"

namespace lockstep::testing {
namespace {

using enum Accumulator::Window;

Accumulator::Window pass(Accumulator& accumulator, std::size_t samples = 1) {
  accumulator.begin_pass(samples);
  return accumulator.end_pass();
}

/// The clipped mean of twelve passes, dealt to so many ranks.
std::vector<float> twelve_passes(int ranks, bool exact) {
  std::vector<float> result;
  on_ranks({"shm", ranks}, [&](Communicator& comm) {
    std::vector<float> gradient(5000);
    Accumulator accumulator(comm, {gradient}, {.passes = 12 / ranks, .clip_norm = 0.5, .exact = exact});
    for (int number = comm.rank(); number < 12; number += ranks) {
      for (std::size_t i = 0; i < gradient.size(); ++i) {
        gradient[i] = static_cast<float>(static_cast<std::int32_t>(fold(number, i))) * 0x1p-31F;
      }
      EXPECT_EQ(pass(accumulator, number + 1), number + ranks < 12 ? open : update);
    }
    EXPECT_EQ(accumulator.samples(), 78);
    EXPECT_GT(accumulator.norm(), 0.5);
    if (comm.rank() == ranks - 1) result = gradient;
  });
  return result;
}

TEST(Accumulator, ExactSumsHaveTheSameBitsOnAnyNumberOfRanksWhereFloatSumsDoNot) {
  const std::vector<float> alone = twelve_passes(1, true);
  for (const int ranks : {2, 3, 4, 6}) EXPECT_EQ(twelve_passes(ranks, true), alone);
  EXPECT_NE(twelve_passes(3, false), twelve_passes(1, false));
}

TEST(Accumulator, AnExactTermTooLargeToAddIsDetectedAndNotWrapped) {
  on_ranks({"shm", 2}, [](Communicator& comm) {
    std::vector<float> gradient(37);
    Accumulator accumulator(comm, {gradient}, {.average = false, .exact = true});
    for (const float large : {0x1p19F, -0x1p19F, 0x1p32F, 1e30F}) {
      gradient.back() = comm.rank() == 1 ? large : 0;
      EXPECT_EQ(pass(accumulator), skipped) << large;
    }
    gradient.back() = -524287;
    EXPECT_EQ(pass(accumulator), update);
    EXPECT_EQ(gradient.back(), -2 * 524287);
  });
}

TEST(Accumulator, ALongWindowOfTheLargestExactTermsDoesNotOverflow) {
  on_ranks({"shm", 1}, [](Communicator& comm) {
    constexpr int passes = 1 << 16;
    std::vector<float> gradient(1);
    Accumulator accumulator(comm, {gradient}, {.passes = passes, .exact = true});
    for (const auto& [value, expected] : {std::pair(100000.0F, skipped), std::pair(16383.0F, update)}) {
      gradient[0] = value;
      for (int i = 1; i < passes; ++i) ASSERT_EQ(pass(accumulator), open);
      EXPECT_EQ(pass(accumulator), expected);
    }
    EXPECT_EQ(gradient[0], 16383);
  });
}

// Rank 1 stands in for an accumulator with the calls that one makes, so it can tell when a bucket has come.
TEST(Accumulator, ABucketGoesOutWhileTheLastPassStillRuns) {
  std::latch arrived(1);
  on_ranks({"tcp", 2}, [&](Communicator& comm) {
    std::array<float, 2> early{1, 2};
    std::array<float, 3> late{};
    Accumulator accumulator(comm, {early, late}, {.passes = 2, .buckets = {.bytes = 8}});
    if (comm.rank() == 0) {
      EXPECT_EQ(pass(accumulator), open);
      accumulator.begin_pass();
      accumulator.ready(0);
      arrived.wait();
      return;
    }
    std::array<float, 2> bucket{};
    EXPECT_NO_THROW(comm.all_reduce(bucket));
    EXPECT_EQ(bucket, (std::array<float, 2>{2, 4}));
    arrived.count_down();
  });
}

TEST(Accumulator, AWindowWithoutSamplesIsSkippedAndIsNotTheEnd) {
  on_ranks({"shm", 2}, [](Communicator& comm) {
    std::vector<float> gradient(4);
    Accumulator accumulator(comm, {gradient});
    EXPECT_EQ(comm.rank() == 0 ? pass(accumulator, 0) : accumulator.flush(), skipped);
    EXPECT_EQ(accumulator.flush(), finished);
    EXPECT_EQ(accumulator.updates(), 0);
  });
}

TEST(Accumulator, AHugeFiniteGradientIsClippedAndNotSkipped) {
  on_ranks({"shm", 1}, [](Communicator& comm) {
    std::vector<float> gradient{3e30F, -4e30F};
    Accumulator accumulator(comm, {gradient}, {.clip_norm = 5});
    EXPECT_EQ(pass(accumulator), update);
    EXPECT_FLOAT_EQ(gradient[0], 3);
    EXPECT_FLOAT_EQ(gradient[1], -4);
  });
}

TEST(Accumulator, RanksWithDifferentWindowsAreAMismatch) {
  on_ranks({"shm", 2}, [](Communicator& comm) {
    std::vector<float> gradient(4);
    const Error error = error_of([&] { Accumulator(comm, {gradient}, {.passes = 1 + comm.rank()}); });
    EXPECT_EQ(error.code(), ErrorCode::mismatch);
    EXPECT_TRUE(mentions(error, "differ in passes")) << error.what();
  });
}

TEST(Accumulator, RefusesBadOptionsAndCallsOutOfTurn) {
  on_ranks({"shm", 1}, [](Communicator& comm) {
    std::vector<float> gradient{3};
    const auto refuses = [](const std::function<void()>& work, std::string_view words) {
      const Error error = error_of(work);
      EXPECT_TRUE(error.code() == ErrorCode::invalid_argument && mentions(error, words)) << error.what();
    };
    refuses([&] { Accumulator(comm, {gradient}, {.passes = 0}); }, "passes");
    refuses([&] { Accumulator(comm, {gradient}, {.clip_norm = -1}); }, "clip_norm");
    refuses([&] { Accumulator(comm, {gradient}, {.exact = true, .compression = Compression::float16}); },
            "exact");

    Accumulator accumulator(comm, {gradient});
    refuses([&] { accumulator.ready(0); }, "outside a pass");
    refuses([&] { std::ignore = accumulator.end_pass(); }, "outside a pass");
    accumulator.begin_pass();
    refuses([&] { accumulator.begin_pass(); }, "inside a pass");
    refuses([&] { std::ignore = accumulator.flush(); }, "inside a pass");
    refuses([&] { accumulator.ready(1); }, "no tensor 1");
    accumulator.ready(0);
    refuses([&] { accumulator.ready(0); }, "already");
    EXPECT_EQ(accumulator.end_pass(), update);
    EXPECT_EQ(gradient[0], 3);
  });
}

}  // namespace
}  // namespace lockstep::testing
