#include "bench/sweep/sweep.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <set>

#include "bench/sweep/pattern.hpp"
#include "launch/messages/encoding.hpp"
#include "lib/kernels/reducer.hpp"

namespace lockstep::bench {
namespace {

using Sizes = std::vector<std::uint64_t>;
using Bytes = std::vector<std::byte>;

TEST(SizeRange, StepsOrMultiplies) {
  EXPECT_EQ((SizeRange{8, 100, 2}.sizes()), (Sizes{8, 16, 32, 64}));
  EXPECT_EQ((SizeRange{0, 20, 1, 10}.sizes()), (Sizes{0, 10, 20}));
  EXPECT_EQ((SizeRange{100, 225, 1.5}.sizes()), (Sizes{100, 150, 225}));
}

TEST(Sweep, HasAPointForEachSizeInWholeElementsAndNoneRepeats) {
  EXPECT_TRUE(rc::check([] {
    Sweep sweep{.collective = *rc::gen::element(Collective::all_reduce, Collective::all_gather),
                .types = {*rc::gen::elementOf(all_data_types)}};
    sweep.range = {*rc::gen::inRange(1U, 100U), *rc::gen::inRange(100U, 100000U),
                   1 + *rc::gen::inRange(1, 300) / 97.0};
    const int ranks = *rc::gen::inRange(1, 10);
    const std::uint64_t unit =
        size_of(sweep.types[0]) * (sweep.collective == Collective::all_gather ? ranks : 1);
    std::set<std::uint64_t> expected;
    for (const std::uint64_t size : sweep.range.sizes()) expected.insert(size - size % unit);
    expected.erase(0);
    // A worker finds its points from the sweep that it is sent.
    Sizes found;
    for (const Point& point : launch::decode<Sweep>(launch::encode(sweep)).points(ranks))
      found.push_back(point.bytes());
    RC_ASSERT(found == Sizes(expected.begin(), expected.end()));
  }));
}

TEST(Point, BusBandwidthFollowsNcclTests) {
  const auto factor = [](Collective collective) {
    const Point point{.collective = collective, .ranks = 4, .count = 1000};
    return point.bus_bandwidth(3) / point.algorithm_bandwidth(3);
  };
  EXPECT_DOUBLE_EQ(factor(Collective::all_reduce), 1.5);
  for (const Collective each :
       {Collective::all_gather, Collective::reduce_scatter, Collective::all_to_all, Collective::gather,
        Collective::scatter, Collective::all_gather_v, Collective::all_to_all_v}) {
    EXPECT_DOUBLE_EQ(factor(each), 0.75);
  }
  for (const Collective each : {Collective::broadcast, Collective::reduce, Collective::send_receive}) {
    EXPECT_DOUBLE_EQ(factor(each), 1);
  }
  EXPECT_DOUBLE_EQ(
      (Point{.collective = Collective::all_gather, .ranks = 4, .count = 1000}.algorithm_bandwidth(2)), 8);
}

/// Reduces hop by hop and rounds at each, which is the least exact that a library may be.
Bytes reduce_inputs(DataType type, Op op, int ranks, std::size_t count, std::size_t start) {
  const Reducer reducer(type, op, ranks, is_narrow_float(type));
  Bytes input(count * size_of(type));
  Bytes partial(count * reducer.element_size(Stage::partial));
  Bytes result(input.size());
  for (int rank = 0; rank < ranks; ++rank) {
    ValuePattern::of_input(type, op, rank, ranks).write(input.data(), count, start);
    const std::array operands{Operand{input.data(), Stage::input}, Operand{partial.data(), Stage::partial}};
    const bool last = rank == ranks - 1;
    reducer.combine(last ? result.data() : partial.data(), last ? Stage::result : Stage::partial,
                    std::span(operands).first(rank == 0 ? 1 : 2), count);
  }
  return result;
}

TEST(ValuePattern, InputsReduceToTheResultExactly) {
  constexpr std::size_t count = 1100;
  for (const DataType type : all_data_types) {
    for (const Op op : all_ops) {
      for (const int ranks : {1, 2, 3, 20}) {
        if (!applies_to(op, type)) continue;
        const Bytes result = reduce_inputs(type, op, ranks, count, 5);
        EXPECT_EQ(ValuePattern::of_result(type, op, ranks).compare(result.data(), count, 5).first, "")
            << name_of(type) << " " << name_of(op) << " " << ranks;
      }
    }
  }
}

TEST(ValuePattern, AStaleResultIsWrongOnManyRanksToo) {
  constexpr std::size_t count = 64;
  for (const DataType type : all_data_types) {
    for (const Op op : all_ops) {
      // An 8-bit float holds no exact sum of so many ranks but zero, so its average has no other value.
      const int ranks = op == Op::average && is_float(type) && size_of(type) == 1 ? 8 : 64;
      if (!applies_to(op, type)) continue;
      const ValuePattern right = ValuePattern::of_result(type, op, ranks);
      Bytes stale(count * size_of(type));
      right.write(stale.data(), count, 0);
      EXPECT_GE(right.compare(stale.data(), count, 1).count, 16) << name_of(type) << " " << name_of(op);
    }
  }
}

TEST(ValuePattern, FindsOneWrongElementAndAStaleResult) {
  constexpr std::size_t count = 3000;
  const ValuePattern right = ValuePattern::of_result(DataType::float32, Op::sum, 2);
  Bytes result = reduce_inputs(DataType::float32, Op::sum, 2, count, 0);
  EXPECT_GT(right.compare(result.data(), count, 1).count, 2990);
  result[4 * 2999] ^= std::byte{1};
  const WrongValues wrong = right.compare(result.data(), count, 0);
  EXPECT_EQ(wrong.count, 1);
  EXPECT_TRUE(wrong.first.starts_with("element 2999 ")) << wrong.first;
}

}  // namespace
}  // namespace lockstep::bench
