#include <rapidcheck.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "collectives/engines/ranks.hpp"
#include "collectives/training/buckets.hpp"

namespace lockstep::testing {
namespace {

std::vector<std::size_t> shuffled(std::size_t count, std::uint64_t seed) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937_64(seed));
  return order;
}

void buckets_go_in_order(std::uint64_t seed, const std::vector<std::uint8_t>& counts) {
  const auto limit = *rc::gen::inRange<std::size_t>(0, 2000);
  std::vector<Buffer> tensors;
  tensors.reserve(counts.size());
  for (const std::uint8_t count : counts) {
    tensors.emplace_back(nullptr, count, count % 3 == 0 ? DataType::int64 : DataType::float32);
  }
  BucketQueue queue(tensors, limit);
  std::size_t sent_buckets = 0;
  std::vector<int> sent(tensors.size());
  for (const std::size_t ready : shuffled(tensors.size(), seed)) {
    queue.mark(ready);
    while (const auto index = queue.take()) {
      RC_ASSERT(*index == sent_buckets++);
      const Bucket& bucket = queue.buckets()[*index];
      RC_ASSERT(bucket.tensors.size() == 1U || bucket.count * size_of(bucket.type) <= limit);
      for (const std::size_t tensor : bucket.tensors) {
        RC_ASSERT(queue.is_marked(tensor) && tensors[tensor].type() == bucket.type);
        ++sent[tensor];
      }
    }
  }
  RC_ASSERT(sent == std::vector<int>(sent.size(), 1));
}

TEST(BucketQueue, SendsEachTensorOnceInOneOrderAndOnlyWhenReady) {
  EXPECT_TRUE(rc::check(buckets_go_in_order));
}

TEST(BucketQueue, PacksSmallTensorsTogether) {
  const std::vector<Buffer> tensors(1000, Buffer(nullptr, 10, DataType::float32));
  EXPECT_EQ(BucketQueue(tensors, 4000).buckets().size(), 10);
}

/// Among them are empty ones, and ones larger than a bucket.
std::size_t count_of(int tensor) { return tensor % 10 == 9 ? 3000 : tensor * 7 % 50; }

void fuse_in_any_order(Communicator& comm, bool overlap) {
  constexpr int count = 40;
  std::vector<Values> tensors(count);
  for (int i = 0; i < count; ++i) tensors[i].resize(count_of(i));
  std::vector<double> other_type(3);
  std::vector<Buffer> listed(tensors.begin(), tensors.end());
  listed.emplace_back(other_type);
  Fusion fusion(comm, listed, Op::sum, {.bytes = 512, .overlap = overlap});

  for (int round = 0; round < 3; ++round) {
    other_type.assign(3, round + 0.5);
    for (const std::size_t index : shuffled(count, fold(round, comm.rank()))) {
      const auto i = static_cast<int>(index);
      std::ranges::copy(values_of(comm.rank(), count_of(i), round * count + i), tensors[i].begin());
      if (i % 8 != comm.rank()) fusion.ready(i);
    }
    fusion.wait();
    for (int i = 0; i < count; ++i)
      EXPECT_EQ(tensors[i], sum_of(comm.size(), count_of(i), round * count + i));
    EXPECT_EQ(other_type, std::vector(3, (round + 0.5) * comm.size()));
  }
}

TEST(Fusion, ReducesEveryTensorWhateverOrderEachRankFinishesThemIn) {
  for (const World& world : {World{"shm", 1}, World{"shm", 3}, World{"tcp", 2}, World{"tcp:ring", 5}}) {
    for (const bool overlap : {false, true}) {
      on_ranks(world, [&](Communicator& comm) { fuse_in_any_order(comm, overlap); });
    }
  }
}

TEST(Fusion, AppliesItsReduction) {
  on_ranks({"shm", 3}, [](Communicator& comm) {
    std::vector<int> first{comm.rank()};
    std::vector<int> second{-comm.rank(), 7};
    Fusion(comm, {first, second}, Op::max).wait();
    EXPECT_EQ(first, std::vector{2});
    EXPECT_EQ(second, (std::vector{0, 7}));
  });
}

TEST(Fusion, ListsThatDifferAreAMismatchOnEveryRankEvenWithEqualTotals) {
  on_ranks({"shm", 3}, [](Communicator& comm) {
    std::vector<float> first(comm.rank() == 1 ? 3 : 5);
    std::vector<float> second(8 - first.size());
    const Error error = error_of([&] { Fusion(comm, {first, second}); });
    EXPECT_EQ(error.code(), ErrorCode::mismatch);
    EXPECT_TRUE(mentions(error, "differ in tensor 0: rank")) << error.what();
  });
}

TEST(Fusion, RefusesMisuseAndGoesOn) {
  on_ranks({"shm", 2}, [](Communicator& comm) {
    std::vector<float> tensor{1};
    Fusion fusion(comm, {tensor});
    EXPECT_TRUE(mentions(error_of([&] { fusion.ready(1); }), "no tensor 1"));
    fusion.ready(0);
    EXPECT_TRUE(mentions(error_of([&] { fusion.ready(0); }), "already"));
    fusion.wait();
    EXPECT_EQ(tensor[0], 2);
    Fusion(comm, {}).wait();
  });
}

}  // namespace
}  // namespace lockstep::testing
