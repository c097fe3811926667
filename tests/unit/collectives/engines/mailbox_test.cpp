// A rank that waits for its host's shared memory, while the host's first rank goes, stalls or is imitated.
#include <unistd.h>

#include "collectives/engines/ranks.hpp"
#include "collectives/network/network.hpp"

namespace lockstep::testing {
namespace {

/// Two ranks that have found each other. The test plays the first.
class AwaitedMemory : public ::testing::Test {
 protected:
  PeerTable peers_of(int rank, std::string secret = "secret") const {
    PeerTable peers{rank, members_, std::move(secret)};
    for (PeerInfo& member : peers.members) member.pid = getpid();
    return peers;
  }
  PeerNetwork join_second(double timeout) {
    return {peers_of(1), std::move(second_), {.shares_memory = true, .timeout = Seconds(timeout)}};
  }

  std::optional<Endpoints> first_{std::in_place, "", false};
  Endpoints second_{"", false};
  std::vector<PeerInfo> members_{first_->member(), second_.member()};
};

TEST_F(AwaitedMemory, NamesAFirstRankThatLeftWithoutSendingIt) {
  first_.reset();
  const Error error = error_of([&] { join_second(60); });
  EXPECT_EQ(error.code(), ErrorCode::peer_lost) << error.what();
  EXPECT_EQ(error.peer(), 0);
}

TEST_F(AwaitedMemory, NamesAFirstRankThatIsSilent) {
  const Error error = error_of([&] { join_second(0.05); });
  EXPECT_EQ(error.code(), ErrorCode::timeout) << error.what();
  EXPECT_EQ(error.peer(), 0);
}

TEST_F(AwaitedMemory, TakesOnlyItsGroupsEvenAfterTheSenderHasLeft) {
  const MemoryFile foreign = MemoryFile::create();
  const MemoryFile own = MemoryFile::create();
  ASSERT_TRUE(Mailbox::try_post(peers_of(0, "another secret"), 1, foreign));
  ASSERT_TRUE(Mailbox::try_post(peers_of(0), 1, own));
  first_.reset();
  join_second(60);
  // A rank gives the file that it takes a size.
  EXPECT_EQ(lseek(foreign.fd(), 0, SEEK_END), 0);
  EXPECT_GT(lseek(own.fd(), 0, SEEK_END), 0);
}

}  // namespace
}  // namespace lockstep::testing
