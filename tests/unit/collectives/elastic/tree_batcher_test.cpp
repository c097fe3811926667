// Relays under seeded schedules in virtual time, in which members come late, die and fall silent.
#include "collectives/elastic/relay.hpp"

#include <gtest/gtest.h>

#include "lib/hash.hpp"

namespace lockstep::elastic {
namespace {

using Do = Relay::Move::Kind;

/// In ticks, in each of which every member acts until it has to wait.
constexpr int relay_ticks = 70;
constexpr Seconds relay_timeout{4 * relay_ticks};
constexpr int never = 1'000'000;

struct Voter {
  int stops_at = 0;
  int silent_from = never;
  /// Whether the journal hears that it has died.
  bool is_missed = false;
  WorkerId suspect = nobody;
  std::optional<Relay> relay;
};

class Vote {
 public:
  explicit Vote(int size) : voters(static_cast<std::size_t>(size)) {
    roll.apply({.kind = Event::Kind::configure, .rules = {.initial_ranks = size}});
    for (WorkerId worker = 0; worker < size; ++worker) roll.apply({Event::Kind::join, worker});
  }

  void play_tick(std::uint64_t seed) {
    const auto size = static_cast<WorkerId>(voters.size());
    const auto first = static_cast<WorkerId>(fold(seed, now) % voters.size());
    for (WorkerId turn = 0; turn < size; ++turn) act((first + turn) % size);
    ++now;
  }

  [[nodiscard]] bool awaits(WorkerId worker) const {
    return roll.generation().number == 1 && roll.awaits(worker);
  }

  std::vector<Voter> voters;
  GroupState roll;
  int now = 0;
  int entries = 0;

 private:
  void append(const std::vector<Event>& events) {
    for (const Event& event : events) roll.apply(event);
    ++entries;
  }

  void act(WorkerId worker) {
    Voter& voter = voters[static_cast<std::size_t>(worker)];
    if (now == voter.silent_from && voter.is_missed) append({{Event::Kind::die, worker}});
    if (now >= voter.silent_from || now < voter.stops_at) return;
    if (now == voter.stops_at) {
      const Event own{Event::Kind::fail, worker, 1, 5, {}, 0, voter.suspect};
      voter.relay = Relay::of(own, roll, relay_timeout);
      if (roll.is_news(own)) append({own});
    }
    while (voter.relay) {
      const Relay::Move move = voter.relay->next(roll, Seconds(now - voter.stops_at));
      if (move.kind == Do::collect) {
        voter.relay->take(move, ballots_[move.position]);
        if (ballots_[move.position].empty() && move.span > Seconds(0)) return;
      } else if (move.kind == Do::post) {
        ballots_[move.position] = voter.relay->events();
      } else if (move.kind == Do::wait) {
        return;
      } else {
        if (move.kind == Do::append) append(voter.relay->events());
        voter.relay.reset();
      }
    }
  }

  std::map<int, std::vector<Event>> ballots_;
};

TEST(Relay, NoLiveMemberIsLeftOutOrHeldUpPastTheBudget) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    std::uint64_t random = seed;
    const auto draw = [&](int below) { return static_cast<int>((random = fold(random, 1)) >> 33) % below; };
    const int size = 9 + draw(100);
    const int rarity = 2 + draw(size);
    Vote vote(size);
    for (Voter& voter : vote.voters) {
      voter.stops_at = draw(draw(rarity) == 0 ? 2 * relay_ticks : 3);
      if (draw(rarity) == 0) voter = {voter.stops_at, draw(12), draw(2) == 0};
      if (draw(rarity) == 0) voter.suspect = draw(size);
    }
    while (vote.now <= 3 * relay_ticks + 1) {
      vote.play_tick(seed);
      for (WorkerId worker = 0; worker < size; ++worker) {
        const Voter& voter = vote.voters[static_cast<std::size_t>(worker)];
        if (voter.silent_from == never && vote.now == voter.stops_at + relay_ticks + 1) {
          ASSERT_FALSE(vote.awaits(worker)) << "seed " << seed << ", worker " << worker;
        } else if (vote.now == std::min(voter.stops_at, voter.silent_from)) {
          ASSERT_TRUE(vote.awaits(worker)) << "someone spoke for worker " << worker << ", seed " << seed;
        }
      }
    }
  }
}

TEST(Relay, ADeathAnywhereTakesAFewEntriesAndNoStage) {
  for (const int size : {9, 10, 73, 300}) {
    for (int victim = 0; victim < size; victim += 1 + size / 20) {
      Vote vote(size);
      vote.voters[static_cast<std::size_t>(victim)] = {.silent_from = 0, .is_missed = true};
      while (vote.now < 5) vote.play_tick(static_cast<std::uint64_t>(victim));
      EXPECT_EQ(std::ssize(vote.roll.generation().members), size - 1);
      // The death, the first failure, and the branches that are left if those two were the root and its
      // child.
      EXPECT_LE(vote.entries, 2 + 2 * Branch::most_children - 1) << size << " members lose " << victim;
    }
  }
}

TEST(Relay, ASuspectIsNotWaitedFor) {
  Vote vote(40);
  for (Voter& voter : vote.voters) voter.suspect = 1;
  vote.voters[1].silent_from = 0;
  while (vote.now < 5) vote.play_tick(0);
  for (WorkerId worker = 0; worker < 40; ++worker) EXPECT_EQ(vote.awaits(worker), worker == 1);
}

TEST(Relay, TheStartDoesNotWaitForWorkerZeroIfTheyAreNumberedFromOne) {
  GroupState roll;
  roll.apply({.kind = Event::Kind::configure, .rules = {.initial_ranks = 9}});
  Relay relay = Relay::of({Event::Kind::join, 1}, roll, relay_timeout).value();
  EXPECT_EQ(relay.next(roll, Seconds(0)).kind, Do::post);
  EXPECT_FALSE(Relay::of({Event::Kind::join, 9}, roll, relay_timeout));
  roll.apply({Event::Kind::join, 9});
  EXPECT_EQ(relay.next(roll, Seconds(0)).kind, Do::append);
}

}  // namespace
}  // namespace lockstep::elastic
