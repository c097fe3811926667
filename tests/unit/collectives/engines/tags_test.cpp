#include <algorithm>
#include <latch>
#include <map>
#include <random>

#include "collectives/engines/ranks.hpp"

namespace lockstep::testing {
namespace {

const std::array tagged_worlds{World{"shm", 3}, World{"tcp", 3}, World{"tcp:hierarchical", 3, 2}};

/// Each rank but 0 sends these tags in order. A tag decides the length, which for one is many pieces.
std::vector<int> tags_sent_by(int rank, unsigned seed) {
  std::mt19937 random(seed * 7 + static_cast<unsigned>(rank));
  std::vector<int> tags(12);
  for (int& tag : tags) tag = static_cast<int>(random() % 4) - 1;
  return tags;
}
std::size_t length_of_tag(int tag) { return std::array<std::size_t, 4>{0, 3, 700, 300'000}.at(tag + 1); }

void send_all(Communicator& comm, unsigned seed) {
  std::map<int, int> sent;
  std::vector<Values> data;
  std::vector<Request> requests;
  for (const int tag : tags_sent_by(comm.rank(), seed)) {
    data.push_back(values_of(comm.rank(), length_of_tag(tag), 100 * tag + sent[tag]++));
    requests.push_back(comm.async().send(data.back(), 0, tag));
  }
  for (Request& request : requests) request.wait();
}

/// In a random order, blocking or not, and for some tags from any rank.
void receive_all(Communicator& comm, unsigned seed) {
  struct Receive {
    int from;
    int tag;
    Values data;
    Request request;
  };
  std::vector<Receive> receives;
  for (const int from : {1, 2}) {
    for (const int tag : tags_sent_by(from, seed))
      receives.push_back({from, tag, Values(length_of_tag(tag))});
  }
  std::mt19937 random(seed);
  std::shuffle(receives.begin(), receives.end(), random);
  const auto receive = [&](auto&& calls, Receive& one) {
    const bool is_from_any = (seed >> (one.tag + 1) & 1U) != 0;
    return is_from_any ? calls.receive_any(one.data, one.from, one.tag)
                       : calls.receive(one.data, one.from, one.tag);
  };
  for (Receive& one : receives) {
    if (random() % 2 == 0) {
      receive(comm, one);
    } else {
      one.request = receive(comm.async(), one);
    }
  }
  std::map<std::pair<int, int>, int> taken;
  for (Receive& one : receives) {
    one.request.wait();
    const int number = 100 * one.tag + taken[{one.from, one.tag}]++;
    EXPECT_TRUE(one.data == values_of(one.from, one.data.size(), number)) << "seed " << seed;
  }
}

TEST(Tags, EachMessageReachesTheEarliestReceiveThatAsksForIt) {
  for (const World& world : tagged_worlds) {
    on_ranks(world, [](Communicator& comm) {
      for (unsigned seed = 0; seed < 16; ++seed) {
        comm.rank() == 0 ? receive_all(comm, seed) : send_all(comm, seed);
        comm.barrier();
      }
    });
  }
}

TEST(Tags, AReceiveFromAnyRankThatCameFirstIsServedFirst) {
  on_ranks({"shm", 2}, [](Communicator& comm) {
    std::array<int, 1> first{1};
    std::array<int, 1> second{2};
    if (comm.rank() == 0) {
      comm.barrier();
      comm.send(second, 1);
      return comm.send(first, 1);
    }
    int from = -1;
    Request any = comm.async().receive_any(first, from);
    Request named = comm.async().receive(second, 0);
    comm.barrier();
    any.wait();
    named.wait();
    EXPECT_EQ(std::tuple(from, first[0], second[0]), std::tuple(0, 2, 1));
  });
}

TEST(Tags, AMessageThatWasSetAsideMustStillFitItsReceive) {
  for (const char* method : {"shm", "tcp"}) {
    on_ranks({method, 2}, [](Communicator& comm) {
      Values data(4);
      if (comm.rank() == 0) {
        comm.send(data, 1, 7);
        return comm.send(data, 1, 8);
      }
      comm.receive(data, 0, 8);
      data.pop_back();
      const Error error = error_of([&] { comm.receive(data, 0, 7); });
      EXPECT_EQ(std::pair(error.code(), error.peer()), std::pair(ErrorCode::mismatch, 0));
    });
  }
}

TEST(Tags, AReceiveFromAnyRankOutlastsOneThatLeavesButNotAll) {
  for (const World& world : tagged_worlds) {
    std::latch has_left(1);
    const auto store = Store::in_memory();
    on_threads(3, [&](int rank) {
      std::optional<Communicator> comm(std::in_place, rank, 3, store, world.options_of(rank));
      Values data = values_of(rank, 5);
      if (rank == 1) {
        comm.reset();
        return has_left.count_down();
      }
      has_left.wait();
      if (rank == 2) {
        comm->receive(data, 0);
        return comm->send(data, 0);
      }
      int from = -1;
      Values echo(5);
      Request request = comm->async().receive_any(echo, from);
      EXPECT_FALSE(request.wait_for(std::chrono::milliseconds(20)));
      comm->send(data, 2);
      EXPECT_TRUE(request.wait_for(std::chrono::seconds(60)));
      EXPECT_TRUE(from == 2 && echo == data);
      EXPECT_EQ(error_of([&] { comm->receive_any(echo, from); }).code(), ErrorCode::peer_lost);
    });
  }
}

TEST(Tags, AReceiveFromAnyRankEndsAtATimeoutThatWasSetLater) {
  std::latch has_failed(1);
  on_ranks({.method = "shm", .size = 2, .timeout = 1000}, [&](Communicator& comm) {
    if (comm.rank() == 1) return has_failed.wait();
    comm.set_timeout(std::chrono::milliseconds(30));
    int from = -1;
    EXPECT_TRUE(mentions(error_of([&] { comm.receive_any({}, from, 5); }), "tag 5 within 0.03 s"));
    has_failed.count_down();
  });
}

}  // namespace
}  // namespace lockstep::testing
