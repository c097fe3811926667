#include "bench/sweep/sweep.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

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

TEST(Sweep, WorkersSeeTheLaunchersPointsAndNoneRepeats) {
  EXPECT_TRUE(rc::check([] {
    Sweep sweep{.collective = *rc::gen::elementOf(all_collectives),
                .types = {*rc::gen::elementOf(all_data_types)}};
    sweep.range = {*rc::gen::inRange(1U, 100U), *rc::gen::inRange(100U, 100000U),
                   1 + *rc::gen::inRange(1, 300) / 97.0};
    const int ranks = *rc::gen::inRange(1, 10);
    const std::vector<Point> points = sweep.points(ranks);
    const std::vector<Point> theirs = launch::decode<Sweep>(launch::encode(sweep)).points(ranks);
    RC_ASSERT(theirs.size() == points.size());
    for (std::size_t i = 0; i < points.size(); ++i) {
      RC_ASSERT(theirs[i].count == points[i].count);
      RC_ASSERT(points[i].bytes() <= sweep.range.last);
      if (i > 0) RC_ASSERT(points[i - 1].count < points[i].count);
    }
  }));
}

TEST(Point, BusBandwidthFollowsNcclTests) {
  const auto factor = [](Collective collective) {
    const Point point{.collective = collective, .ranks = 4, .count = 1000};
    return point.bus_bandwidth(3) / point.algorithm_bandwidth(3);
  };
  EXPECT_DOUBLE_EQ(factor(Collective::all_reduce), 1.5);
  for (const Collective each : {Collective::all_gather, Collective::reduce_scatter, Collective::all_to_all,
                                Collective::gather, Collective::scatter}) {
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
