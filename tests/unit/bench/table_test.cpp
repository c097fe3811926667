// Holds each row of the table of collectives to what a Communicator accepts, and to what it then does.
#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "collectives/communicator/any_collective.hpp"
#include "lib/names.hpp"

namespace lockstep::bench {
namespace {

constexpr int ranks = 3;
constexpr int root = 1;
constexpr std::size_t block = 2;
constexpr std::array<std::size_t, ranks> equal_counts{block, block, block};

/// Whether the call succeeds on every rank, each of which is a thread.
bool accepted(const std::function<void(Communicator&)>& call) {
  const auto store = Store::in_memory();
  std::atomic<int> errors = 0;
  std::atomic<int> refusals = 0;
  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads.emplace_back([&, rank] {
      try {
        Communicator comm(rank, ranks, store, {.method = "tcp"});
        call(comm);
      } catch (const Error& error) {
        ++errors;
        if (error.code() == ErrorCode::invalid_argument) ++refusals;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(errors > 0, refusals > 0) << "it failed, but not for its arguments";
  return errors == 0;
}

int input_of(int rank, std::size_t index) { return 100 * (rank + 1) + static_cast<int>(index); }

int output_of(const CollectiveTraits& traits, int rank, std::size_t index) {
  const std::size_t at = (traits.in_per_rank ? rank * block : 0) + index % block;
  if (traits.source == BlockSource::reduction) return input_of(0, at) + input_of(1, at) + input_of(2, at);
  if (traits.source == BlockSource::root) return input_of(root, at);
  if (traits.source == BlockSource::sender) return input_of((rank + ranks - 1) % ranks, at);
  return input_of(static_cast<int>(index / block), at);
}

/// One rank's call, with buffers as the row describes them and overlapping in that way.
struct RowCall {
  RowCall(const CollectiveTraits& traits, int rank, InPlace overlap) : memory(2 * ranks * block, -1) {
    int* in = memory.data();
    int* out = overlap == InPlace::never ? in + ranks * block : in;
    if (overlap == InPlace::own_block) (traits.out_per_rank ? in : out) += rank * block;
    arguments = {.in = {in, block * traits.in_blocks(rank, ranks, root)},
                 .out = {out, block * traits.out_blocks(rank, ranks, root)},
                 .root = root,
                 .counts = traits.takes_counts() ? equal_counts : std::span<const std::size_t>(),
                 .to = (rank + 1) % ranks,
                 .from = (rank + ranks - 1) % ranks};
    for (std::size_t i = 0; i < arguments.in.count(); ++i) in[i] = input_of(rank, i);
  }

  std::vector<int> memory;
  CallArguments arguments;
};

int element(const Buffer& buffer, std::size_t index) { return static_cast<const int*>(buffer.data())[index]; }

class Row : public testing::TestWithParam<Collective> {
 protected:
  /// Makes the call, and checks its output. `changed` says whether any input differs afterwards.
  bool runs(InPlace overlap, bool async = false) {
    return accepted([&](Communicator& comm) {
      const RowCall call(traits, comm.rank(), overlap);
      Operations<Request> later = comm.async();
      async ? call_collective(later, traits.collective, call.arguments).wait()
            : call_collective(comm, traits.collective, call.arguments);
      for (std::size_t i = 0; i < call.arguments.out.count(); ++i)
        EXPECT_EQ(element(call.arguments.out, i), output_of(traits, comm.rank(), i)) << "element " << i;
      for (std::size_t i = 0; i < call.arguments.in.count(); ++i) {
        if (element(call.arguments.in, i) != input_of(comm.rank(), i)) changed = true;
      }
    });
  }

  const CollectiveTraits& traits = traits_of(GetParam());
  std::atomic<bool> changed = false;
};

TEST_P(Row, ItsBuffersAreAcceptedAndFilledAsItSays) {
  EXPECT_TRUE(runs(InPlace::never));
  EXPECT_TRUE(runs(InPlace::never, /*async=*/true));
  EXPECT_FALSE(changed);
}

TEST_P(Row, WorksInPlaceExactlyWhereItSays) {
  if (traits.source == BlockSource::none) {
    EXPECT_FALSE(traits.works_in_place());
    return;
  }
  const bool same_buffer = traits.works_in_place() && traits.in_place != InPlace::own_block;
  EXPECT_EQ(runs(InPlace::same_buffer), same_buffer);
  if (traits.most_blocks(ranks) > 1) {
    EXPECT_EQ(runs(InPlace::own_block), traits.in_place == InPlace::own_block);
  }
  EXPECT_EQ(changed, traits.overwrites_input());
}

TEST_P(Row, AgreesWithTheLibrarysNamesAndFacts) {
  EXPECT_EQ(traits.source == BlockSource::reduction, reduces(GetParam()));
  if (traits.perf_program.empty()) return;
  EXPECT_EQ(parse_collective(traits.perf_program.substr(0, traits.perf_program.rfind("_perf"))), GetParam());
}

INSTANTIATE_TEST_SUITE_P(CollectiveTable, Row, testing::ValuesIn(all_collectives),
                         [](const auto& row) { return std::string(name_of(row.param)); });

TEST(CollectiveTable, AllToAllVWorksInPlaceOnlyWithTheSameCountsBothWays) {
  EXPECT_EQ(traits_of(Collective::all_to_all_v).in_place, InPlace::same_buffer_and_counts);
  for (const bool symmetric : {true, false}) {
    const auto call = [&](Communicator& comm) {
      // Each rank's blocks have 0, 1 and 2 elements, in some order.
      const auto count = [&](int from, int to) { return ((symmetric ? from : 2 * from) + to) % ranks; };
      std::vector<std::size_t> sent, received;
      for (int peer = 0; peer < ranks; ++peer) {
        sent.push_back(count(comm.rank(), peer));
        received.push_back(count(peer, comm.rank()));
      }
      std::vector<int> data(3);
      comm.all_to_all_v(data, sent, data, received);
    };
    EXPECT_EQ(accepted(call), symmetric);
  }
}

}  // namespace
}  // namespace lockstep::bench
