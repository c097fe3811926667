#include "launch/pools/vendor_launch.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <deque>

namespace lockstep::launch {
namespace {

/// Only remembers what it was told to start.
struct FakePool final : RankPool {
  FakePool(const std::string& name, const std::string& identity) : RankPool({name}, State::ready) {
    identity_ = identity;
  }
  void start(const StartRanks& ranks) override {
    started.push_back(ranks);
    add_running(ranks);
  }
  void signal(int /*rank*/, int /*number*/) override {}
  void terminate() override {}
  void hold_output(bool /*is_held*/) override {}
  void close(const std::string& /*cause*/) override {}
  void add_descriptors(std::vector<pollfd>& /*descriptors*/) const override {}
  void handle_events(const Wakeup& /*wakeup*/) override {}
  using RankPool::report;

  std::vector<StartRanks> started;
};

/// Hosts h0, h1 and so on, with two ranks each. Those with one address are one machine.
struct FakeHosts {
  explicit FakeHosts(const std::vector<std::string>& addresses) {
    std::vector<PoolShare> shares;
    for (const std::string& address : addresses) {
      const auto index = static_cast<int>(pools.size());
      shares.push_back({&pools.emplace_back("h" + std::to_string(index), address),
                        {.first_rank = 2 * index, .count = 2, .slots = 2, .address = address}});
    }
    launch = std::make_unique<VendorLaunch>("mpirun", shares, Deadline::longest);
  }

  std::deque<FakePool> pools;
  std::unique_ptr<VendorLaunch> launch;
};

TEST(VendorLaunch, StartsADaemonOnlyWhereTheLauncherAsks) {
  FakeHosts hosts({"a", "a", "b"});
  EXPECT_EQ(hosts.pools[0].started.at(0).vendor_hosts, (std::vector<HostSlots>{{"a", 4}, {"b", 2}}));
  EXPECT_TRUE(hosts.pools[2].started.empty());
  hosts.launch->note(DaemonWanted{"b", "orted"});
  EXPECT_EQ(hosts.pools[2].started.at(0).daemon, "orted");
  EXPECT_EQ(hosts.pools[2].started.at(0).first_rank, 4);
  EXPECT_EQ(hosts.launch->failure(), "");
  hosts.launch->note(DaemonWanted{"c", "orted"});
  EXPECT_EQ(hosts.launch->failure(), "mpirun asked for the host 'c', which is none of the job's");
}

TEST(VendorLaunch, StartsNothingIfAHostComesTwiceWithAnotherBetween) {
  const FakeHosts hosts({"a", "b", "a"});
  EXPECT_TRUE(hosts.launch->failure().starts_with("h0 and h2 are both a"));
  EXPECT_TRUE(hosts.pools[0].started.empty());
}

RC_GTEST_PROP(VendorLaunch, NamesTheDaemonThatWasKilledInAnyOrderOfExits, ()) {
  FakeHosts hosts({"a", "b", "c", "d"});
  for (const char* address : {"b", "c", "d"}) hosts.launch->note(DaemonWanted{address, "orted"});
  for (int rank = 0; rank < 8; ++rank) hosts.launch->note(RankStarted{rank});
  const int killed = *rc::gen::element(1, 2, 3);
  for (std::vector<int> left{0, 1, 2, 3}; !left.empty();) {
    const int host = *rc::gen::elementOf(left);
    std::erase(left, host);
    const int status = *rc::gen::element(0, 1);
    const VendorExited exit{host == killed ? SIGKILL : W_EXITCODE(status, 0)};
    hosts.pools[host].report(exit);
    hosts.launch->note(hosts.pools[host], exit);
  }
  RC_ASSERT(hosts.launch->failure() == "the daemon of mpirun on h" + std::to_string(killed) +
                                           " was killed by SIGKILL and took the ranks with it");
}

}  // namespace
}  // namespace lockstep::launch
