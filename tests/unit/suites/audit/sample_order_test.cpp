// A shuffle must be drawn anew for each epoch, and an order that is no shuffle may stay.
#include "suites/audit/sample_order.hpp"

#include <numeric>
#include <random>

#include "simulated_job.hpp"

namespace lockstep::audit {
namespace {

using Order = std::vector<std::int64_t>;

/// Deals each epoch's order to the ranks in turn, padding it as DistributedSampler does.
struct Loader {
  int samples = 100;
  int ranks = 2;
  int batch = 4;

  [[nodiscard]] Order ascending() const {
    Order order(samples);
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  [[nodiscard]] Order shuffled(std::int64_t seed) const {
    Order order = ascending();
    std::shuffle(order.begin(), order.end(), std::mt19937_64(seed));
    return order;
  }

  /// The first epoch that is found to repeat another.
  std::optional<int> first_repeat(int epochs, const std::function<Order(int)>& order_of) const {
    SampleOrder check;
    std::int64_t step = 0;
    for (int epoch = 0; epoch < epochs; ++epoch) {
      Order order = order_of(epoch);
      for (int i = 0; std::ssize(order) % ranks != 0; ++i) order.push_back(order[i]);
      for (int first = 0; first < std::ssize(order); first += ranks * batch) {
        const int end = std::min(first + ranks * batch, static_cast<int>(order.size()));
        ++step;
        for (int rank = 0; rank < ranks; ++rank) {
          Order share;
          for (int i = first + rank; i < end; i += ranks) share.push_back(order[i]);
          check.see(step, rank, share);
        }
      }
      if (check.end_epoch(epoch)) return epoch;
    }
    return std::nullopt;
  }
};

TEST(SampleOrders, OnlyAShuffleThatRepeatsIsFoundWhateverTheLoadersShape) {
  std::mt19937 chance(1);
  const auto from = [&](int least, int most) { return std::uniform_int_distribution(least, most)(chance); };
  for (int seed = 0; seed < 200; ++seed) {
    Loader loader{0, from(1, 8), from(1, 9)};
    loader.samples = loader.ranks * (loader.batch + 1) + from(40, 200);
    SCOPED_TRACE(fmt::format("{} samples, {} ranks, {} a batch", loader.samples, loader.ranks, loader.batch));
    EXPECT_EQ(loader.first_repeat(3, [&](int) { return loader.shuffled(seed); }), 1);
    EXPECT_EQ(loader.first_repeat(3, [&](int epoch) { return loader.shuffled(seed + epoch); }), none);
    EXPECT_EQ(loader.first_repeat(3, [&](int) { return loader.ascending(); }), none);
  }
}

TEST(SampleOrders, ARestartThatSeedsTheShuffleAfresh) {
  const Loader loader;
  EXPECT_EQ(loader.first_repeat(6, [&](int epoch) { return loader.shuffled(epoch % 3); }), 3);
  EXPECT_EQ(loader.first_repeat(6, [&](int epoch) { return loader.shuffled(std::min(epoch, 3)); }), 4);
}

TEST(SampleOrders, WholeBatchesInOneShuffledOrder) {
  const Loader loader{160, 1, 8};
  Order order;
  for (const std::int64_t batch : Loader{20}.shuffled(1)) {
    for (int i = 0; i < 8; ++i) order.push_back(8 * batch + i);
  }
  EXPECT_EQ(loader.first_repeat(2, [&](int) { return order; }), 1);
}

TEST(SampleOrders, RegularOrdersAreNoShuffle) {
  const std::vector<std::function<std::int64_t(std::int64_t)>> patterns{
      [](std::int64_t i) { return 119 - i; },
      [](std::int64_t i) { return i * i; },
      [](std::int64_t i) { return i % 2 * 60 + i / 2; },
      [](std::int64_t i) { return i % 4 * 30 + i / 4; },
  };
  for (const auto& pattern : patterns) {
    for (const Loader loader : {Loader{120, 1, 1}, Loader{120, 1, 4}, Loader{120, 2, 3}}) {
      Order order = loader.ascending();
      std::ranges::transform(order, order.begin(), pattern);
      EXPECT_EQ(loader.first_repeat(3, [&](int) { return order; }), none) << order[1];
    }
  }
}

TEST(SampleOrders, NeitherChanceNorAnEpochOfOneStepRaisesAnAlarm) {
  const Loader tiny{6, 1, 2};
  EXPECT_EQ(tiny.first_repeat(3000, [&](int epoch) { return tiny.shuffled(epoch); }), none);
  const Loader whole{100, 2, 50};
  EXPECT_EQ(whole.first_repeat(3, [&](int) { return whole.shuffled(1); }), none);
}

}  // namespace
}  // namespace lockstep::audit
