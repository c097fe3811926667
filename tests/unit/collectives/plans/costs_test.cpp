// Rounds, messages and bytes, counted in the plans and held to what each algorithm's opening comment says.
#include <gtest/gtest.h>

#include <bit>

#include "layouts.hpp"
#include "verifier/verifier.hpp"

namespace lockstep::verifier {
namespace {

/// Of the rank that has most. Bytes are in units of n, a rank's larger buffer.
struct Cost {
  int rounds = 0;
  int messages = 0;
  double bytes = 0;
  double bytes_to_other_hosts = 0;
  /// How far `widest` is above the widest message, which would make tiles smaller than they need be.
  int slack = 0;
};

Cost cost_of(std::string_view algorithm, const World& world) {
  const std::vector<Plan> plans = plans_of(find_algorithm(algorithm), world);
  Cost most{.rounds = prove(world, plans).rounds, .slack = plans[0].widest};
  for (int rank = 0; rank < world.size; ++rank) {
    int messages = 0;
    double chunks = 0;
    double remote_chunks = 0;
    for (const Step& step : plans[rank].steps) {
      for (const int peer : step.peers) {
        ++messages;
        chunks += step.range.count;
        if (!world.hosts.empty() && world.hosts[peer] != world.hosts[rank]) remote_chunks += step.range.count;
        most.slack = std::min(most.slack, plans[0].widest - step.range.count);
      }
    }
    most.messages = std::max(most.messages, messages);
    most.bytes = std::max(most.bytes, chunks / plans[0].chunks);
    most.bytes_to_other_hosts = std::max(most.bytes_to_other_hosts, remote_chunks / plans[0].chunks);
  }
  return most;
}

class Costs : public testing::TestWithParam<int> {
 protected:
  void expect(std::string_view algorithm, Collective collective, int rounds, int messages,
              double bytes) const {
    SCOPED_TRACE(std::string(algorithm) + " " + std::string(name_of(collective)));
    const Cost cost = cost_of(algorithm, {collective, size});
    EXPECT_EQ(cost.rounds, rounds);
    EXPECT_EQ(cost.messages, messages);
    EXPECT_DOUBLE_EQ(cost.bytes, bytes);
    EXPECT_EQ(cost.slack, 0);
  }

  /// For an all_reduce that is a reduce_scatter and an all_gather, each with the least possible bytes.
  void expect_halves(std::string_view algorithm, int rounds, int messages) const {
    expect(algorithm, Collective::reduce_scatter, rounds, messages, others_share);
    expect(algorithm, Collective::all_gather, rounds, messages, others_share);
    expect(algorithm, Collective::all_reduce, 2 * rounds, 2 * messages, 2 * others_share);
  }

  const int size = GetParam();
  const double others_share = (size - 1.0) / size;
  const int log_down = static_cast<int>(std::bit_width(static_cast<unsigned>(size))) - 1;
  const bool folds = (1 << log_down) != size;
  const int log_up = log_down + (folds ? 1 : 0);
};

TEST_P(Costs, Ring) {
  expect_halves("ring", size - 1, size - 1);
  expect("ring", Collective::reduce, size - 1, 1, 1);
  expect("ring", Collective::broadcast, size - 1, 1, 1);
}

TEST_P(Costs, BidirectionalRing) {
  expect_halves("bidirectional_ring", size / 2, size - 1);
  expect("bidirectional_ring", Collective::reduce, size / 2, 1, 1);
  expect("bidirectional_ring", Collective::broadcast, size / 2, std::min(size - 1, 2), std::min(size - 1, 2));
}

TEST_P(Costs, Bruck) { expect_halves("bruck", log_up, log_up); }

TEST_P(Costs, Direct) {
  expect_halves("direct", 1, size - 1);
  expect("direct", Collective::all_to_all, 1, size - 1, others_share);
  expect("direct", Collective::scatter, 1, size - 1, others_share);
  expect("direct", Collective::gather, 1, 1, 1.0 / size);
  expect("direct", Collective::reduce, 1, 1, 1);
  expect("direct", Collective::broadcast, 1, size - 1, size - 1);
  expect("one_shot", Collective::all_reduce, 1, size - 1, size - 1);
}

TEST_P(Costs, Hypercubes) {
  if (!folds) {
    expect_halves("halving_doubling", log_down, log_down);
    expect("recursive_doubling", Collective::all_reduce, log_down, log_down, log_down);
    return;
  }
  const Cost halving = cost_of("halving_doubling", {Collective::all_reduce, size});
  EXPECT_LE(halving.rounds, 2 * log_down + 2);
  EXPECT_EQ(halving.messages, 2 * log_down + 1);
  EXPECT_DOUBLE_EQ(halving.bytes, 2 * (1 - 1.0 / (1 << log_down)) + 1);
  const Cost doubling = cost_of("recursive_doubling", {Collective::all_reduce, size});
  EXPECT_LE(doubling.rounds, log_down + 2);
  EXPECT_DOUBLE_EQ(doubling.bytes, log_down + 1);
}

TEST_P(Costs, BinomialTree) {
  expect("tree", Collective::reduce, log_down, 1, 1);
  expect("tree", Collective::broadcast, log_down, log_up, log_up);
  expect("tree", Collective::all_reduce, 2 * log_down, log_up, log_up);
  expect("tree", Collective::scatter, log_down, log_up, others_share);
  const Cost gather = cost_of("tree", {Collective::gather, size});
  EXPECT_EQ(gather.rounds, log_down);
  EXPECT_LE(gather.bytes, 0.5);
}

TEST_P(Costs, DoubleTreeSendsNoMoreAsRanksGrow) {
  for (const Collective collective : {Collective::reduce, Collective::broadcast, Collective::all_reduce}) {
    const int passes = collective == Collective::all_reduce ? 2 : 1;
    const Cost cost = cost_of("double_tree", {collective, size});
    EXPECT_LE(cost.rounds, passes * (log_down + 1));
    EXPECT_LE(cost.messages, 2 * passes);
    EXPECT_LE(cost.bytes, passes);
  }
}

INSTANTIATE_TEST_SUITE_P(Ranks, Costs, testing::Values(2, 3, 4, 5, 8, 12, 16, 31, 64),
                         testing::PrintToStringParamName());

TEST(Hierarchical, AHostsRanksShareItsTrafficEvenly) {
  for (const int hosts : {2, 3, 8}) {
    for (const int each : {2, 3, 8}) {
      const int size = hosts * each;
      const double share = (hosts - 1.0) / hosts / each;
      for (const std::vector<int>& layout : {hosts_of(each, size), dealt_over(hosts, size)}) {
        const auto cost = [&](Collective collective) {
          return cost_of("hierarchical", {collective, size, 1, layout});
        };
        EXPECT_EQ(cost(Collective::all_reduce).rounds, 4);
        EXPECT_DOUBLE_EQ(cost(Collective::all_reduce).bytes_to_other_hosts, 2 * share);
        EXPECT_DOUBLE_EQ(cost(Collective::reduce_scatter).bytes_to_other_hosts, share);
        EXPECT_DOUBLE_EQ(cost(Collective::all_gather).bytes_to_other_hosts, share);
        EXPECT_LE(cost(Collective::reduce_scatter).rounds, hosts + 1);
        EXPECT_LE(cost(Collective::all_gather).rounds, hosts + 1);
        EXPECT_DOUBLE_EQ(cost(Collective::reduce).bytes_to_other_hosts, 1.0 / each);
      }
    }
  }
}

TEST(Hierarchical, UnevenHostsUseAllRanksOfTheSmallest) {
  EXPECT_DOUBLE_EQ(
      cost_of("hierarchical", {Collective::all_reduce, 7, 0, hosts_of(4, 7)}).bytes_to_other_hosts, 1.0 / 3);
}

}  // namespace
}  // namespace lockstep::verifier
