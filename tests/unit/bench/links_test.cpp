#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <numeric>
#include <random>

#include "bench/links/exchange.hpp"
#include "bench/links/pair_selector.hpp"
#include "bench/links/rails.hpp"

namespace lockstep::links {
namespace {

TEST(LinkSchedule, MeetsEachPairOnceAndNoHostTwiceInARound) {
  for (int hosts = 0; hosts <= 70; ++hosts) {
    EXPECT_EQ(count_rounds(hosts), hosts < 2 ? 0 : hosts % 2 == 0 ? hosts - 1 : hosts);
    std::set<Pair> met;
    for (int round = 0; round < count_rounds(hosts); ++round) {
      std::set<int> busy;
      for (const auto& [one, other] : pairs_of_round(hosts, round)) {
        ASSERT_TRUE(0 <= one && one < other && other < hosts);
        ASSERT_TRUE(busy.insert(one).second && busy.insert(other).second && met.emplace(one, other).second);
      }
    }
    EXPECT_EQ(std::ssize(met), hosts * (hosts - 1) / 2);
  }
}

TEST(LinkMessage, IsLargeEnoughThatLatencyCostsLittle) {
  const auto size_for = [](double bytes_a_second, double round_trip) {
    return filling_size(first_message_bytes, round_trip + first_message_bytes / bytes_a_second, round_trip);
  };
  EXPECT_EQ(size_for(1.25e9, 100e-6), 4U << 20);
  EXPECT_EQ(size_for(50e9, 60e-6), 64U << 20);
  EXPECT_EQ(size_for(400e9, 1), 256U << 20);
}

TEST(Rails, OnlyOneThatIsFarBehindMostIsSlow) {
  EXPECT_EQ(slow_rails({48, 47, 12, 48, 0, 49, 47, 48}, 0.6), std::vector{2});
  EXPECT_EQ(slow_rails({22, 22, 10, 10}, 0.6), std::vector<int>());
  EXPECT_EQ(slow_rails({48, 1}, 0), std::vector<int>());
}

/// A simulated cluster, whose good links are up to a quarter apart.
struct SimulatedCluster {
  SimulatedCluster(int size, int seed) : hosts(size, Verdict::good), random(seed), order(size) {
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
  }
  static SimulatedCluster any(int least, int most) {
    return {*rc::gen::inRange(least, most + 1), *rc::gen::arbitrary<int>()};
  }

  /// Another host each time.
  int pick() { return order.at(picked++); }
  Pair pick_pair() { return std::minmax({pick(), pick()}); }

  Reading measure(Pair pair) {
    std::uniform_real_distribution<double> good(0.75, 1);
    Reading reading{{good(random), good(random)}};
    const Verdict link = links.contains(pair) ? links.at(pair) : Verdict::good;
    for (const Verdict fault : {hosts[pair.first], hosts[pair.second], link}) {
      if (fault == Verdict::slow) reading.bandwidth[(pair.first + pair.second) % 2] = 0.4 * good(random);
      if (fault == Verdict::corrupt) reading.wrong_bytes[random() % 2] = 1;
      if (fault == Verdict::unreachable) reading.error = "timed out";
    }
    if (turns[pair] == 0 && lucky.contains(pair)) reading.bandwidth = {3, 3};
    if (turns[pair]++ < stalls[pair]) reading.bandwidth[random() % 2] = 0.01;
    return reading;
  }

  Verdicts run(PairSelector& selector) {
    for (std::vector<Pair> due = selector.due(); !due.empty(); due = selector.due()) {
      for (const Pair& pair : due) selector.note(pair, measure(pair));
    }
    return selector.verdicts();
  }
  Verdicts run() {
    PairSelector selector(static_cast<int>(hosts.size()), 0.6);
    return run(selector);
  }

  std::vector<Verdict> hosts;
  std::map<Pair, Verdict> links;
  /// How many of a pair's first turns are slowed by noise, and how many it has had.
  std::map<Pair, int> stalls, turns;
  /// Those whose first turn is far faster than they really are.
  std::set<Pair> lucky;
  std::mt19937 random;
  std::vector<int> order;
  int picked = 0;
};

Verdict any_fault() { return *rc::gen::element(Verdict::slow, Verdict::corrupt, Verdict::unreachable); }

bool is_exact(const Verdicts& found, const SimulatedCluster& cluster) {
  return found.hosts == cluster.hosts && found.links == cluster.links;
}

TEST(LinkJudge, AHealthyClusterPassesWithOneTurnForEachPair) {
  EXPECT_TRUE(rc::check([] {
    SimulatedCluster cluster = SimulatedCluster::any(2, 20);
    RC_ASSERT(is_exact(cluster.run(), cluster));
    RC_ASSERT(cluster.turns.size() == cluster.hosts.size() * (cluster.hosts.size() - 1) / 2);
    for (const auto& [pair, turns] : cluster.turns) RC_ASSERT(turns == 1);
  }));
}

TEST(LinkJudge, PassingNoiseRaisesNoAlarm) {
  EXPECT_TRUE(rc::check([] {
    SimulatedCluster cluster = SimulatedCluster::any(5, 20);
    const int busy = cluster.pick();
    for (const int peer : cluster.order) cluster.stalls[std::minmax(busy, peer)] = 1;
    for (int i = 0; i < 2; ++i) cluster.stalls[cluster.pick_pair()] = *rc::gen::inRange(1, 5);
    RC_ASSERT(is_exact(cluster.run(), cluster));
  }));
}

TEST(LinkJudge, NamesExactlyTheBadHosts) {
  EXPECT_TRUE(rc::check([] {
    SimulatedCluster cluster = SimulatedCluster::any(3, 20);
    const int count = *rc::gen::inRange(1, static_cast<int>(cluster.hosts.size()) / 3 + 1);
    for (int i = 0; i < count; ++i) cluster.hosts[cluster.pick()] = any_fault();
    RC_ASSERT(is_exact(cluster.run(), cluster));
  }));
}

TEST(LinkJudge, NamesTheSlowHostsHoweverManyTheyAre) {
  EXPECT_TRUE(rc::check([] {
    SimulatedCluster cluster = SimulatedCluster::any(4, 24);
    const int size = static_cast<int>(cluster.hosts.size());
    for (int i = *rc::gen::inRange(size / 2, size - 1); i > 0; --i)
      cluster.hosts[cluster.pick()] = Verdict::slow;
    RC_ASSERT(is_exact(cluster.run(), cluster));
  }));
}

TEST(LinkJudge, NoiseOnSomeFastPairsDoesNotHideTheSlowHalf) {
  SimulatedCluster cluster(16, 1);
  for (int i = 0; i < 8; ++i) cluster.hosts[cluster.pick()] = Verdict::slow;
  for (int i = 0; i < 4; ++i) cluster.stalls[cluster.pick_pair()] = 1;
  EXPECT_TRUE(is_exact(cluster.run(), cluster));
}

TEST(LinkJudge, ALuckyMomentOfAFewPairsRaisesNoAlarm) {
  EXPECT_TRUE(rc::check([] {
    SimulatedCluster cluster = SimulatedCluster::any(4, 20);
    for (int i = *rc::gen::inRange(1, 3); i > 0; --i) cluster.lucky.insert(cluster.pick_pair());
    // Two of the six pairs of four hosts are more than a few.
    RC_PRE(cluster.hosts.size() > 4 || cluster.lucky.size() == 1);
    RC_ASSERT(is_exact(cluster.run(), cluster));
  }));
}

TEST(LinkJudge, AHealthyClusterWithABroadSpreadHasNoTwoGroups) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> speed(0, 0.15);
  for (int run = 0; run < 1000; ++run) {
    PairSelector selector(4 + run % 13, 0.6);
    for (std::vector<Pair> due = selector.due(); !due.empty(); due = selector.due()) {
      for (const Pair& pair : due) selector.note(pair, {{speed(random), speed(random)}});
    }
    const Verdicts found = selector.verdicts();
    ASSERT_TRUE(found.links.empty() && std::ranges::none_of(found.hosts, is_rejected)) << run;
  }
}

TEST(LinkJudge, FindsTheLinksOfTheOnlyHostThatSendsFast) {
  for (int hosts = 2; hosts <= 8; ++hosts) {
    PairSelector selector(hosts, 0.6);
    for (std::vector<Pair> due = selector.due(); !due.empty(); due = selector.due()) {
      for (const Pair& pair : due) selector.note(pair, {{pair.first == 0 ? 4.0 : 1.0, 1.0}});
    }
    const Verdicts found = selector.verdicts();
    EXPECT_EQ(std::ssize(found.links), hosts - 1);
    EXPECT_TRUE(std::ranges::none_of(found.hosts, is_rejected));
  }
}

TEST(LinkJudge, TellsABadLinkFromABadHost) {
  EXPECT_TRUE(rc::check([] {
    SimulatedCluster cluster = SimulatedCluster::any(3, 20);
    const Pair pair = cluster.pick_pair();
    const Verdict fault = cluster.links[pair] = any_fault();
    if (cluster.hosts.size() > 4 && *rc::gen::arbitrary<bool>()) cluster.hosts[cluster.pick()] = any_fault();
    const Verdicts found = cluster.run();
    if (fault != Verdict::slow) cluster.hosts[pair.first] = cluster.hosts[pair.second] = Verdict::suspect;
    RC_ASSERT(is_exact(found, cluster));
  }));
}

TEST(LinkJudge, TwoWrongPairsBlameTheHostThatTheyShare) {
  EXPECT_TRUE(rc::check([] {
    SimulatedCluster cluster = SimulatedCluster::any(3, 20);
    const int host = cluster.pick();
    for (int i = 0; i < 2; ++i) cluster.links[std::minmax({host, cluster.pick()})] = Verdict::corrupt;
    const Verdicts found = cluster.run();
    cluster.hosts[host] = Verdict::corrupt;
    RC_ASSERT(found.hosts == cluster.hosts && found.links.empty());
  }));
}

TEST(LinkJudge, WhateverIsWrongNoUnsafePairIsLeftAmongTheAccepted) {
  EXPECT_TRUE(rc::check([] {
    SimulatedCluster cluster = SimulatedCluster::any(2, 10);
    const int size = static_cast<int>(cluster.hosts.size());
    for (int i = *rc::gen::inRange(0, 30); i > 0; --i)
      cluster.links[std::minmax({*rc::gen::inRange(0, size), *rc::gen::inRange(0, size)})] = any_fault();
    const Verdicts found = cluster.run();
    for (const auto& [pair, fault] : cluster.links) {
      if (fault == Verdict::slow || pair.first == pair.second) continue;
      RC_ASSERT(found.hosts[pair.first] != Verdict::good || found.hosts[pair.second] != Verdict::good);
    }
  }));
}

TEST(LinkJudge, ANarrowUplinkBetweenTwoRacksRejectsNoHost) {
  SimulatedCluster cluster(8, 1);
  for (int i = 0; i < 16; ++i) cluster.links[{i / 4, 4 + i % 4}] = Verdict::slow;
  EXPECT_TRUE(is_exact(cluster.run(), cluster));
}

TEST(PairSelection, GoesOnWithoutAHostThatIsLostInMidRound) {
  EXPECT_TRUE(rc::check([] {
    SimulatedCluster cluster = SimulatedCluster::any(3, 12);
    const int size = static_cast<int>(cluster.hosts.size());
    PairSelector selector(size, 0.6);
    for (int i = *rc::gen::inRange(0, size * (size - 1) / 2); i > 0; --i) {
      const Pair pair = selector.due().back();
      selector.note(pair, cluster.measure(pair));
    }
    const int host = cluster.pick();
    selector.drop(host, cluster.hosts[host] = Verdict::lost);
    cluster.turns.clear();
    RC_ASSERT(is_exact(cluster.run(selector), cluster));
    for (const auto& [pair, turns] : cluster.turns) RC_ASSERT(pair.first != host && pair.second != host);
    RC_ASSERT(std::ssize(selector.readings()) >= (size - 1) * (size - 2) / 2);
  }));
}

TEST(PairSelection, SpendsFewTimeoutsOnWhatCannotBeReached) {
  SimulatedCluster one(40, 1);
  one.hosts[7] = Verdict::unreachable;
  EXPECT_TRUE(is_exact(one.run(), one));
  EXPECT_EQ(one.turns.size(), 39 * 38 / 2 + 4);

  SimulatedCluster all(40, 1);
  all.hosts.assign(40, Verdict::unreachable);
  EXPECT_TRUE(is_exact(all.run(), all));
  EXPECT_EQ(all.turns.size(), 4 * 20);
}

}  // namespace
}  // namespace lockstep::links
