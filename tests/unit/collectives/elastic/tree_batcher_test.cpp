// Batchers under seeded schedules in virtual time, in which members come late, die and fall silent.
#include "collectives/elastic/tree_batcher.hpp"

#include <gtest/gtest.h>

#include "lib/hash.hpp"

namespace lockstep::elastic {
namespace {

using Do = TreeBatcher::Move::Kind;

/// In ticks, in each of which every member acts until it has to wait.
constexpr int batch_ticks = 70;
constexpr Seconds batch_timeout{4 * batch_ticks};
constexpr int never = 1'000'000;

struct Member {
  int stops_at = 0;
  int silent_from = never;
  /// Whether the journal hears that it has died.
  bool is_missed = false;
  WorkerId suspect = nobody;
  std::optional<TreeBatcher> batcher;
};

class BatchSimulation {
 public:
  explicit BatchSimulation(int size) : members(static_cast<std::size_t>(size)) {
    group_state.apply({.kind = Event::Kind::configure, .rules = {.initial_ranks = size}});
    for (WorkerId worker = 0; worker < size; ++worker) group_state.apply({Event::Kind::join, worker});
  }

  void play_tick(std::uint64_t seed) {
    const auto size = static_cast<WorkerId>(members.size());
    const auto first = static_cast<WorkerId>(fold(seed, now) % members.size());
    for (WorkerId turn = 0; turn < size; ++turn) act((first + turn) % size);
    ++now;
  }

  [[nodiscard]] bool awaits(WorkerId worker) const {
    return group_state.generation().number == 1 && group_state.awaits(worker);
  }

  std::vector<Member> members;
  GroupState group_state;
  int now = 0;
  int entries = 0;

 private:
  void append(const std::vector<Event>& events) {
    for (const Event& event : events) group_state.apply(event);
    ++entries;
  }

  void act(WorkerId worker) {
    Member& member = members[static_cast<std::size_t>(worker)];
    if (now == member.silent_from && member.is_missed) append({{Event::Kind::die, worker}});
    if (now >= member.silent_from || now < member.stops_at) return;
    if (now == member.stops_at) {
      const Event own{Event::Kind::fail, worker, 1, 5, {}, 0, member.suspect};
      member.batcher = TreeBatcher::of(own, group_state, batch_timeout);
      if (group_state.is_news(own)) append({own});
    }
    while (member.batcher) {
      const TreeBatcher::Move move = member.batcher->next(group_state, Seconds(now - member.stops_at));
      if (move.kind == Do::collect) {
        member.batcher->take(move, batches_[move.position]);
        if (batches_[move.position].empty() && move.span > Seconds(0)) return;
      } else if (move.kind == Do::post) {
        batches_[move.position] = member.batcher->events();
      } else if (move.kind == Do::wait) {
        return;
      } else {
        if (move.kind == Do::append) append(member.batcher->events());
        member.batcher.reset();
      }
    }
  }

  std::map<int, std::vector<Event>> batches_;
};

TEST(TreeBatcher, NoLiveMemberIsLeftOutOrHeldUpPastTheBudget) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    std::uint64_t random = seed;
    const auto draw = [&](int below) { return static_cast<int>((random = fold(random, 1)) >> 33) % below; };
    const int size = 9 + draw(100);
    const int rarity = 2 + draw(size);
    BatchSimulation simulation(size);
    for (Member& member : simulation.members) {
      member.stops_at = draw(draw(rarity) == 0 ? 2 * batch_ticks : 3);
      if (draw(rarity) == 0) member = {member.stops_at, draw(12), draw(2) == 0};
      if (draw(rarity) == 0) member.suspect = draw(size);
    }
    while (simulation.now <= 3 * batch_ticks + 1) {
      simulation.play_tick(seed);
      for (WorkerId worker = 0; worker < size; ++worker) {
        const Member& member = simulation.members[static_cast<std::size_t>(worker)];
        if (member.silent_from == never && simulation.now == member.stops_at + batch_ticks + 1) {
          ASSERT_FALSE(simulation.awaits(worker)) << "seed " << seed << ", worker " << worker;
        } else if (simulation.now == std::min(member.stops_at, member.silent_from)) {
          ASSERT_TRUE(simulation.awaits(worker))
              << "someone spoke for worker " << worker << ", seed " << seed;
        }
      }
    }
  }
}

TEST(TreeBatcher, ADeathAnywhereTakesAFewEntriesAndNoStage) {
  for (const int size : {9, 10, 73, 300}) {
    for (int victim = 0; victim < size; victim += 1 + size / 20) {
      BatchSimulation simulation(size);
      simulation.members[static_cast<std::size_t>(victim)] = {.silent_from = 0, .is_missed = true};
      while (simulation.now < 5) simulation.play_tick(static_cast<std::uint64_t>(victim));
      EXPECT_EQ(std::ssize(simulation.group_state.generation().members), size - 1);
      // The death, the first failure, and the branches that are left if those two were the root and its
      // child.
      EXPECT_LE(simulation.entries, 2 + 2 * Branch::most_children - 1) << size << " members lose " << victim;
    }
  }
}

TEST(TreeBatcher, ASuspectIsNotWaitedFor) {
  BatchSimulation simulation(40);
  for (Member& member : simulation.members) member.suspect = 1;
  simulation.members[1].silent_from = 0;
  while (simulation.now < 5) simulation.play_tick(0);
  for (WorkerId worker = 0; worker < 40; ++worker) EXPECT_EQ(simulation.awaits(worker), worker == 1);
}

TEST(TreeBatcher, TheStartDoesNotWaitForWorkerZeroIfTheyAreNumberedFromOne) {
  GroupState group_state;
  group_state.apply({.kind = Event::Kind::configure, .rules = {.initial_ranks = 9}});
  TreeBatcher batcher = TreeBatcher::of({Event::Kind::join, 1}, group_state, batch_timeout).value();
  EXPECT_EQ(batcher.next(group_state, Seconds(0)).kind, Do::post);
  EXPECT_FALSE(TreeBatcher::of({Event::Kind::join, 9}, group_state, batch_timeout));
  group_state.apply({Event::Kind::join, 9});
  EXPECT_EQ(batcher.next(group_state, Seconds(0)).kind, Do::append);
}

}  // namespace
}  // namespace lockstep::elastic
