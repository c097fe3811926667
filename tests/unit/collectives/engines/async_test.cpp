#include <latch>

#include "collectives/engines/ranks.hpp"

namespace lockstep::testing {
namespace {

const std::array worlds{World{"shm", 3}, World{"tcp", 3}, World{"tcp:hierarchical", 3, 2}};
/// More than a channel and a socket hold.
constexpr std::size_t large = 1'500'000;

TEST(Async, ManyCallsInFlightMixWithBlockingOnes) {
  for (const World& world : worlds) {
    on_ranks(world, [](Communicator& comm) {
      constexpr int calls = 100;
      std::vector<Values> data(calls);
      std::vector<Request> requests;
      for (int tag = 0; tag < calls; ++tag) {
        Values& values = data[static_cast<std::size_t>(tag)] = values_of(comm.rank(), 100, tag);
        if (tag % 30 == comm.rank()) {
          comm.all_reduce(values);
        } else {
          requests.push_back(comm.async().all_reduce(values));
        }
      }
      while (!requests.empty()) requests.pop_back();
      for (int tag = 0; tag < calls; ++tag)
        EXPECT_EQ(data[static_cast<std::size_t>(tag)], sum_of(3, 100, tag));
    });
  }
}

TEST(Async, ProgressesWhileTheCallerIsElsewhere) {
  std::latch peer_has_finished(1);
  on_ranks({"shm", 2}, [&](Communicator& comm) {
    Values data = values_of(comm.rank(), 200'000);
    Request request = comm.async().all_reduce(data);
    if (comm.rank() == 0) peer_has_finished.wait();
    request.wait();
    if (comm.rank() == 1) peer_has_finished.count_down();
    EXPECT_TRUE(request.done());
    EXPECT_TRUE(data == sum_of(2, 200'000));
  });
}

TEST(Async, ARequestOutlivesItsCommunicator) {
  on_ranks({"shm", 2}, [](Communicator& comm) {
    Values data = values_of(comm.rank(), 10);
    Request request = comm.split(0)->async().all_reduce(data);
    EXPECT_TRUE(request.done());
    request.wait();
    EXPECT_EQ(data, sum_of(2, 10));
  });
}

TEST(Messages, ShiftRoundARingWithoutDeadlock) {
  for (const World& world : worlds) {
    on_ranks(world, [](Communicator& comm) {
      const int from = (comm.rank() + 2) % 3;
      for (const std::size_t count : {std::size_t{0}, large}) {
        Values out(count);
        comm.send_receive(values_of(comm.rank(), count), (comm.rank() + 1) % 3, out, from);
        EXPECT_TRUE(out == values_of(from, count));
      }
      Values copy(3);
      comm.send_receive(values_of(7, 3), comm.rank(), copy, comm.rank());
      EXPECT_EQ(copy, values_of(7, 3));
    });
  }
}

TEST(Messages, KeepTheirOrderAndDoNotHoldUpCollectives) {
  for (const World& world : worlds) {
    on_ranks(world, [](Communicator& comm) {
      const int to = (comm.rank() + 1) % 3;
      const int from = (comm.rank() + 2) % 3;
      const Values first = values_of(comm.rank(), large);
      const Values second = values_of(comm.rank(), 5, 1);
      Values reply(1);
      Request replied = comm.async().receive(reply, to);
      Request first_sent = comm.async().send(first, to);
      Request second_sent = comm.async().send(second, to);
      comm.barrier();
      EXPECT_FALSE(replied.done());
      comm.barrier();

      Values out(large);
      comm.receive(out, from);
      EXPECT_TRUE(out == values_of(from, large));
      out.resize(5);
      comm.receive(out, from);
      EXPECT_EQ(out, values_of(from, 5, 1));
      comm.send(values_of(comm.rank(), 1, 2), from);
      for (Request* request : {&replied, &first_sent, &second_sent}) request->wait();
      EXPECT_EQ(reply, values_of(to, 1, 2));
    });
  }
}

TEST(Messages, OfMixedSizesArriveWholeHoweverFarTheSenderIsAhead) {
  // Around what a small cell of shm holds, and past a large one.
  constexpr std::array<std::size_t, 8> counts{0, 1, 1, 239, 240, 241, 1000, 40'000};
  const auto message = [&](int tag) {
    return values_of(0, counts.at(tag < 100 ? 1 : fold(1, tag) % 8), tag);
  };
  for (const char* method : {"shm", "tcp"}) {
    on_ranks({method, 2}, [&](Communicator& comm) {
      std::vector<Values> messages(400);
      std::vector<Request> requests;
      for (int tag = 0; tag < std::ssize(messages) && comm.rank() == 0; ++tag)
        requests.push_back(comm.async().send(messages.at(tag) = message(tag), 1));
      comm.barrier();
      for (int tag = 0; tag < std::ssize(messages) && comm.rank() == 1; ++tag) {
        Values received(message(tag).size());
        comm.receive(received, 0);
        EXPECT_TRUE(received == message(tag)) << tag;
      }
      for (Request& request : requests) request.wait();
    });
  }
}

TEST(Messages, DoNotTimeOutBehindOthersThatMove) {
  constexpr int messages = 25;
  for (const char* method : {"shm", "tcp"}) {
    on_ranks({method, 2, 1, /*timeout=*/2}, [](Communicator& comm) {
      std::vector<Values> words(messages, Values(1));
      std::vector<Request> requests;
      for (int tag = 0; tag < messages && comm.rank() == 0; ++tag) {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        comm.send(values_of(0, 1, tag), 1);
      }
      if (comm.rank() == 0) return;
      for (Values& word : std::span(words).first(messages - 1))
        requests.push_back(comm.async().receive(word, 0));
      comm.receive(words.back(), 0);
      for (Request& request : requests) request.wait();
      for (int tag = 0; tag < messages; ++tag) EXPECT_EQ(words.at(tag), values_of(0, 1, tag));
    });
  }
}

TEST(Messages, AllInFlightFailWhenOneTimesOut) {
  std::latch has_given_up(1);
  on_ranks({"tcp", 2, 1, /*timeout=*/2}, [&](Communicator& comm) {
    if (comm.rank() == 0) return has_given_up.wait();
    Values word(1);
    std::vector<Request> requests(1000);
    for (Request& request : requests) request = comm.async().receive(word, 0);
    for (Request& request : requests) EXPECT_EQ(error_of([&] { request.wait(); }).code(), ErrorCode::timeout);
    has_given_up.count_down();
  });
}

}  // namespace
}  // namespace lockstep::testing
