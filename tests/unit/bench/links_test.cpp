#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <numeric>
#include <random>

#include "bench/links/campaign.hpp"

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

/// A simulated cluster, whose good links are up to a quarter apart.
struct World {
  World(int size, int seed) : hosts(size, Verdict::good), random(seed), order(size) {
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
  }
  static World any(int least, int most) {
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

  Judgement run(Campaign& campaign) {
    for (std::vector<Pair> due = campaign.due(); !due.empty(); due = campaign.due()) {
      for (const Pair& pair : due) campaign.note(pair, measure(pair));
    }
    return campaign.judgement();
  }
  Judgement run() {
    Campaign campaign(static_cast<int>(hosts.size()), 0.6);
    return run(campaign);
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

bool is_exact(const Judgement& found, const World& world) {
  return found.hosts == world.hosts && found.links == world.links;
}

TEST(LinkJudge, AHealthyClusterPassesWithOneTurnForEachPair) {
  EXPECT_TRUE(rc::check([] {
    World world = World::any(2, 20);
    RC_ASSERT(is_exact(world.run(), world));
    RC_ASSERT(world.turns.size() == world.hosts.size() * (world.hosts.size() - 1) / 2);
    for (const auto& [pair, turns] : world.turns) RC_ASSERT(turns == 1);
  }));
}

TEST(LinkJudge, PassingNoiseRaisesNoAlarm) {
  EXPECT_TRUE(rc::check([] {
    World world = World::any(5, 20);
    const int busy = world.pick();
    for (const int peer : world.order) world.stalls[std::minmax(busy, peer)] = 1;
    for (int i = 0; i < 2; ++i) world.stalls[world.pick_pair()] = *rc::gen::inRange(1, 5);
    RC_ASSERT(is_exact(world.run(), world));
  }));
}

TEST(LinkJudge, NamesExactlyTheBadHosts) {
  EXPECT_TRUE(rc::check([] {
    World world = World::any(3, 20);
    const int count = *rc::gen::inRange(1, static_cast<int>(world.hosts.size()) / 3 + 1);
    for (int i = 0; i < count; ++i) world.hosts[world.pick()] = any_fault();
    RC_ASSERT(is_exact(world.run(), world));
  }));
}

TEST(LinkJudge, NamesTheSlowHostsHoweverManyTheyAre) {
  EXPECT_TRUE(rc::check([] {
    World world = World::any(4, 24);
    const int size = static_cast<int>(world.hosts.size());
    for (int i = *rc::gen::inRange(size / 2, size - 1); i > 0; --i) world.hosts[world.pick()] = Verdict::slow;
    RC_ASSERT(is_exact(world.run(), world));
  }));
}

TEST(LinkJudge, NoiseOnSomeFastPairsDoesNotHideTheSlowHalf) {
  World world(16, 1);
  for (int i = 0; i < 8; ++i) world.hosts[world.pick()] = Verdict::slow;
  for (int i = 0; i < 4; ++i) world.stalls[world.pick_pair()] = 1;
  EXPECT_TRUE(is_exact(world.run(), world));
}

TEST(LinkJudge, ALuckyMomentOfAFewPairsRaisesNoAlarm) {
  EXPECT_TRUE(rc::check([] {
    World world = World::any(4, 20);
    for (int i = *rc::gen::inRange(1, 3); i > 0; --i) world.lucky.insert(world.pick_pair());
    // Two of the six pairs of four hosts are more than a few.
    RC_PRE(world.hosts.size() > 4 || world.lucky.size() == 1);
    RC_ASSERT(is_exact(world.run(), world));
  }));
}

TEST(LinkJudge, AHealthyClusterWithABroadSpreadHasNoTwoGroups) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> speed(0, 0.15);
  for (int trial = 0; trial < 1000; ++trial) {
    Campaign campaign(4 + trial % 13, 0.6);
    for (std::vector<Pair> due = campaign.due(); !due.empty(); due = campaign.due()) {
      for (const Pair& pair : due) campaign.note(pair, {{speed(random), speed(random)}});
    }
    const Judgement found = campaign.judgement();
    ASSERT_TRUE(found.links.empty() && std::ranges::none_of(found.hosts, is_rejected)) << trial;
  }
}

TEST(LinkJudge, FindsTheLinksOfTheOnlyHostThatSendsFast) {
  for (int hosts = 2; hosts <= 8; ++hosts) {
    Campaign campaign(hosts, 0.6);
    for (std::vector<Pair> due = campaign.due(); !due.empty(); due = campaign.due()) {
      for (const Pair& pair : due) campaign.note(pair, {{pair.first == 0 ? 4.0 : 1.0, 1.0}});
    }
    const Judgement found = campaign.judgement();
    EXPECT_EQ(std::ssize(found.links), hosts - 1);
    EXPECT_TRUE(std::ranges::none_of(found.hosts, is_rejected));
  }
}

TEST(LinkJudge, TellsABadLinkFromABadHost) {
  EXPECT_TRUE(rc::check([] {
    World world = World::any(3, 20);
    const Pair pair = world.pick_pair();
    const Verdict fault = world.links[pair] = any_fault();
    if (world.hosts.size() > 4 && *rc::gen::arbitrary<bool>()) world.hosts[world.pick()] = any_fault();
    const Judgement found = world.run();
    if (fault != Verdict::slow) world.hosts[pair.first] = world.hosts[pair.second] = Verdict::suspect;
    RC_ASSERT(is_exact(found, world));
  }));
}

TEST(LinkJudge, TwoWrongPairsConvictTheHostThatTheyShare) {
  EXPECT_TRUE(rc::check([] {
    World world = World::any(3, 20);
    const int host = world.pick();
    for (int i = 0; i < 2; ++i) world.links[std::minmax({host, world.pick()})] = Verdict::corrupt;
    const Judgement found = world.run();
    world.hosts[host] = Verdict::corrupt;
    RC_ASSERT(found.hosts == world.hosts && found.links.empty());
  }));
}

TEST(LinkJudge, WhateverIsWrongNoUnsafePairIsLeftAmongTheAccepted) {
  EXPECT_TRUE(rc::check([] {
    World world = World::any(2, 10);
    const int size = static_cast<int>(world.hosts.size());
    for (int i = *rc::gen::inRange(0, 30); i > 0; --i)
      world.links[std::minmax({*rc::gen::inRange(0, size), *rc::gen::inRange(0, size)})] = any_fault();
    const Judgement found = world.run();
    for (const auto& [pair, fault] : world.links) {
      if (fault == Verdict::slow || pair.first == pair.second) continue;
      RC_ASSERT(found.hosts[pair.first] != Verdict::good || found.hosts[pair.second] != Verdict::good);
    }
  }));
}

TEST(LinkJudge, ANarrowUplinkBetweenTwoRacksRejectsNoHost) {
  World world(8, 1);
  for (int i = 0; i < 16; ++i) world.links[{i / 4, 4 + i % 4}] = Verdict::slow;
  EXPECT_TRUE(is_exact(world.run(), world));
}

TEST(LinkCampaign, GoesOnWithoutAHostThatIsLostInMidRound) {
  EXPECT_TRUE(rc::check([] {
    World world = World::any(3, 12);
    const int size = static_cast<int>(world.hosts.size());
    Campaign campaign(size, 0.6);
    for (int i = *rc::gen::inRange(0, size * (size - 1) / 2); i > 0; --i) {
      const Pair pair = campaign.due().back();
      campaign.note(pair, world.measure(pair));
    }
    const int host = world.pick();
    campaign.drop(host, world.hosts[host] = Verdict::lost);
    world.turns.clear();
    RC_ASSERT(is_exact(world.run(campaign), world));
    for (const auto& [pair, turns] : world.turns) RC_ASSERT(pair.first != host && pair.second != host);
    RC_ASSERT(std::ssize(campaign.readings()) >= (size - 1) * (size - 2) / 2);
  }));
}

TEST(LinkCampaign, SpendsFewTimeoutsOnWhatCannotBeReached) {
  World one(40, 1);
  one.hosts[7] = Verdict::unreachable;
  EXPECT_TRUE(is_exact(one.run(), one));
  EXPECT_EQ(one.turns.size(), 39 * 38 / 2 + 4);

  World all(40, 1);
  all.hosts.assign(40, Verdict::unreachable);
  EXPECT_TRUE(is_exact(all.run(), all));
  EXPECT_EQ(all.turns.size(), 4 * 20);
}

}  // namespace
}  // namespace lockstep::links
