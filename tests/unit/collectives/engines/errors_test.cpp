// Mismatches, absent ranks and bad arguments. Real signals are in tests/commands/test_faults.py.
#include <latch>

#include "collectives/engines/ranks.hpp"

namespace lockstep::testing {
namespace {

/// The last of four ranks is the odd one. All must get the error, by the barrier at the latest.
void expect_mismatch(const char* detail, const std::function<void(Communicator&, bool odd)>& call) {
  for (const char* method : methods) {
    on_ranks({method, 4}, [&](Communicator& comm) {
      const Error error = error_of([&] { call(comm, comm.rank() == 3); });
      EXPECT_EQ(error.code(), ErrorCode::mismatch) << error.what();
      EXPECT_TRUE(mentions(error, detail)) << error.what();
      EXPECT_TRUE(error.peer() >= 0 && error.peer() != comm.rank()) << error.peer();
      EXPECT_STREQ(error_of([&] { comm.barrier(); }).what(), error.what());
    });
  }
}

TEST(Mismatch, OfCounts) {
  expect_mismatch("409598 uint32",
                  [](Communicator& comm, bool odd) { comm.all_reduce(Values(odd ? 409598 : 409600)); });
}

TEST(Mismatch, OfCountsThatChooseDifferentAlgorithms) {
  expect_mismatch("of 0 uint32",
                  [](Communicator& comm, bool odd) { comm.all_reduce(Values(odd ? 0 : 409600)); });
}

TEST(Mismatch, OfTypesOpsAndScales) {
  expect_mismatch("float32", [](Communicator& comm, bool odd) {
    Values data(8);
    comm.all_reduce(Buffer(data.data(), 8, odd ? DataType::float32 : DataType::int32));
  });
  expect_mismatch("max",
                  [](Communicator& comm, bool odd) { comm.all_reduce(Values(8), odd ? Op::max : Op::sum); });
  expect_mismatch("scales", [](Communicator& comm, bool odd) {
    comm.all_reduce(std::vector<float>(8), Reduction().scaled(odd ? 2 : 1));
  });
}

TEST(Mismatch, OfCollectives) {
  expect_mismatch("barrier",
                  [](Communicator& comm, bool odd) { odd ? comm.barrier() : comm.all_reduce(Values(8)); });
  expect_mismatch("allocate", [](Communicator& comm, bool odd) { comm.allocate<float>(odd ? 8 : 9); });
}

TEST(Mismatch, OfRootsShowsByTheNextBarrier) {
  expect_mismatch("different calls", [](Communicator& comm, bool odd) {
    comm.broadcast(Values(8), odd ? 3 : 0);
    comm.barrier();
  });
}

TEST(Mismatch, OfOnePairsBlock) {
  expect_mismatch("which expects 2", [](Communicator& comm, bool odd) {
    const std::vector<std::size_t> sent{1, 1, 1, 1};
    const std::vector<std::size_t> received{odd ? 2U : 1U, 1, 1, 1};
    comm.all_to_all_v(Values(4), sent, Values(odd ? 5 : 4), received);
  });
}

TEST(Mismatch, OfAMessagesLength) {
  expect_mismatch("which expects 9", [](Communicator& comm, bool odd) {
    if (comm.rank() == 0) comm.send(Values(8), 3);
    if (odd) comm.receive(Values(9), 0);
    comm.barrier();
  });
}

TEST(Mismatch, OfMethodsAtStartUp) {
  const auto store = Store::in_memory();
  on_threads(3, [&](int rank) {
    const Error error =
        error_of([&] { Communicator(rank, 3, store, {.method = rank == 2 ? "tcp" : "shm"}); });
    EXPECT_EQ(error.code(), ErrorCode::mismatch);
    EXPECT_EQ(error.peer(), rank == 2 ? 0 : 2);
  });
}

TEST(StartUp, NamesTheRankThatNeverCame) {
  const auto store = Store::in_memory();
  const Error error = error_of([&] { Communicator(0, 2, store, World{.timeout = 0.05}.options_of(0)); });
  EXPECT_EQ(error.code(), ErrorCode::timeout);
  EXPECT_EQ(error.peer(), 1);
}

TEST(StartUp, RefusesSharedMemoryAcrossHosts) {
  const auto store = Store::in_memory();
  on_threads(2, [&](int rank) {
    const Error error = error_of([&] { Communicator(rank, 2, store, World{"shm", 2, 2}.options_of(rank)); });
    EXPECT_EQ(error.code(), ErrorCode::unsupported);
  });
}

TEST(Failure, ARankThatLeavesIsLostToAll) {
  for (const char* method : methods) {
    std::latch have_started(4);
    on_ranks({method, 4}, [&](Communicator& comm) {
      have_started.arrive_and_wait();
      if (comm.rank() == 2) return;
      const Error error = error_of([&] { comm.async().all_reduce(Values(100)).wait(); });
      EXPECT_EQ(error.code(), ErrorCode::peer_lost) << error.what();
      EXPECT_EQ(error.peer(), 2);
    });
  }
}

TEST(Failure, AbortEndsWaitsOnEveryRank) {
  for (const char* method : methods) {
    std::latch are_waiting(3);
    on_ranks({method, 3}, [&](Communicator& comm) {
      Values data(1);
      Request never = comm.rank() == 1 ? comm.async().receive(data, 0) : comm.async().barrier();
      are_waiting.arrive_and_wait();
      if (comm.rank() == 1) comm.abort();
      const Error error = error_of([&] { never.wait(); });
      EXPECT_EQ(error.code(), ErrorCode::aborted) << error.what();
      EXPECT_EQ(error.peer(), comm.rank() == 1 ? -1 : 1);
    });
  }
}

TEST(Arguments, BadOnesAreRefusedWithTheCause) {
  Values data(8);
  std::vector<float> floats(8);
  const std::vector<std::size_t> two_counts{4, 4};
  const std::vector<std::pair<const char*, std::function<void(Communicator&)>>> cases{
      {"has 7 elements, but needs 8", [&](Communicator& comm) { comm.all_reduce(data, Values(7)); }},
      {"input is uint32 but the output is float32",
       [&](Communicator& comm) { comm.all_gather(data, floats); }},
      {"the root is 1", [&](Communicator& comm) { comm.broadcast(data, 1); }},
      {"takes integers", [&](Communicator& comm) { comm.all_reduce(floats, Op::bit_or); }},
      {"scaling takes floats", [&](Communicator& comm) { comm.all_reduce(data, Reduction().scaled(2)); }},
      {"compression takes",
       [&](Communicator& comm) { comm.all_reduce(data, Reduction().compressed(Compression::float16)); }},
      {"overlap",
       [&](Communicator& comm) {
         comm.all_reduce({data.data(), 4}, Buffer(data.data() + 1, 4));
       }},
      {"null pointer", [&](Communicator& comm) { comm.all_reduce(Buffer(nullptr, 4, DataType::int8)); }},
      {"2 output counts for 1 ranks", [&](Communicator& comm) { comm.all_gather_v(data, data, two_counts); }},
      {"reaches itself", [&](Communicator& comm) { comm.send(data, 0); }},
      {"no memory holds", [&](Communicator& comm) { comm.allocate<double>(SIZE_MAX / 4); }},
  };
  for (const auto& [cause, call] : cases) {
    Communicator comm(0, 1, nullptr);
    const Error error = error_of([&comm, &make = call] { make(comm); });
    EXPECT_EQ(error.code(), ErrorCode::invalid_argument);
    EXPECT_TRUE(mentions(error, cause)) << error.what();
  }
}

TEST(Arguments, ABadOneOnOneRankReachesTheOthers) {
  std::latch have_started(2);
  on_ranks({"shm", 2}, [&](Communicator& comm) {
    have_started.arrive_and_wait();
    const Error error = error_of([&] { comm.broadcast(Values(4), comm.rank() == 0 ? 0 : 5); });
    EXPECT_EQ(error.code(), comm.rank() == 0 ? ErrorCode::aborted : ErrorCode::invalid_argument);
    EXPECT_TRUE(mentions(error, "the root is 5")) << error.what();
  });
}

}  // namespace
}  // namespace lockstep::testing
