// Start-up in a group so large that it meets in a tree. With 20 ranks, 1 is the parent of 2 and 3.
#include "collectives/network/bootstrap.hpp"

#include "collectives/engines/ranks.hpp"

namespace lockstep::testing {
namespace {

constexpr int crowd = 20;

BootstrapSettings settings_of(Store& store, int rank, double timeout = 60) {
  return {store, "m/", rank, crowd, "tcp", std::to_string(rank / 8), Seconds(timeout)};
}

PeerInfo member_of(int rank) {
  return {.notices = Endpoint::resolve("127.0.0.1", 0), .mailbox = static_cast<std::uint32_t>(rank)};
}

/// Every rank but the culprit must fail with that error.
void expect_all_to_blame(Store& store, int culprit, double timeout, ErrorCode code, std::string_view words) {
  on_threads(crowd, [&](int rank) {
    if (rank == culprit) return;
    const Error error = error_of([&] { bootstrap(settings_of(store, rank, timeout), member_of(rank)); });
    EXPECT_EQ(error.code(), code) << error.what();
    EXPECT_EQ(error.peer(), culprit) << error.what();
    EXPECT_TRUE(mentions(error, words)) << error.what();
  });
}

/// As a rank does that gets no further.
void leave_arrival(Store& store, int rank, const Descriptor& listener) {
  JoinRequest request = JoinRequest::of(settings_of(store, rank), member_of(rank));
  request.listener = Endpoint::of_socket(listener.get());
  store.set(request_key(settings_of(store, rank), rank), request.encode());
}

TEST(TreeBootstrap, EveryRankGetsTheSameListInOrder) {
  const auto store = Store::in_memory();
  std::vector<PeerTable> tables(crowd);
  on_threads(crowd, [&](int rank) { tables[rank] = bootstrap(settings_of(*store, rank), member_of(rank)); });
  for (const PeerTable& peers : tables) {
    EXPECT_EQ(peers.secret, tables[0].secret);
    ASSERT_EQ(peers.size(), crowd);
    for (int peer = 0; peer < crowd; ++peer) {
      EXPECT_EQ(static_cast<int>(peers[peer].mailbox), peer);
      EXPECT_EQ(peers[peer].host, peer / 8);
    }
  }
}

TEST(TreeBootstrap, AllNameARankThatNeverComesOrFreezes) {
  const std::array culprits{0, 1, 3, 4};
  on_threads(culprits.size(), [&](int run) {
    const int culprit = culprits[run];
    const auto store = Store::in_memory();
    const Descriptor listener = listen_on(member_of(0).notices);
    if (culprit == 4) leave_arrival(*store, culprit, listener);
    expect_all_to_blame(*store, culprit, 4, ErrorCode::timeout, "of 20 did not join within 4 s");
  });
}

TEST(TreeBootstrap, AllNameARankThatDies) {
  const auto store = Store::in_memory();
  // Bound and not listening, so that no other rank gets the port.
  const Descriptor closed(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const Endpoint any_port = member_of(0).notices;
  ASSERT_EQ(bind(closed.get(), any_port.address(), any_port.length()), 0);
  leave_arrival(*store, 1, closed);
  expect_all_to_blame(*store, 1, 60, ErrorCode::peer_lost, "rank 1 went away");
}

TEST(TreeBootstrap, AllNameARankThatExpectsAnotherSize) {
  for (const int size : {4, 30}) {
    const auto store = Store::in_memory();
    const std::string words =
        std::string("rank 0 expects 20 ranks, but rank 1 expects ") + std::to_string(size);
    const std::jthread misfit([&] {
      BootstrapSettings settings = settings_of(*store, 1);
      settings.size = size;
      EXPECT_TRUE(mentions(error_of([&] { bootstrap(settings, member_of(1)); }), words));
    });
    expect_all_to_blame(*store, 1, 60, ErrorCode::mismatch, words);
  }
}

TEST(TreeBootstrap, ARankThatRankZeroDoesNotCountFailsAlone) {
  for (const int size : {2, 10}) {
    const auto store = Store::in_memory();
    on_threads(size + 1, [&](int rank) {
      BootstrapSettings settings = settings_of(*store, rank);
      if (rank == size) {
        EXPECT_EQ(error_of([&] { bootstrap(settings, member_of(rank)); }).code(), ErrorCode::mismatch);
        return;
      }
      settings.size = size;
      EXPECT_EQ(bootstrap(settings, member_of(rank)).size(), size);
    });
  }
}

}  // namespace
}  // namespace lockstep::testing
