// What a rank asks of the store to start, reset and finish, counted at several sizes of job.
#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include <lockstep/elastic.hpp>

#include "collectives/stores/log.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep {
namespace {

struct Traffic {
  std::size_t requests = 0;
  std::size_t bytes = 0;
};

/// Waits that end by the clock are left out: they count how slow the machine is, whatever the job's size.
class CountingStore : public Store {
 public:
  explicit CountingStore(std::shared_ptr<Store> store) : store_(std::move(store)) {}

  void set(const std::string& key, const std::string& value) override {
    count({key, value}, true);
    store_->set(key, value);
  }
  std::optional<std::string> wait(const std::string& key, Duration timeout) override {
    auto value = store_->wait(key, timeout);
    if (value) count({key, *value}, true);
    return value;
  }
  std::string compare_and_swap(const std::string& key, const std::string& expected,
                               const std::string& desired) override {
    std::string held = store_->compare_and_swap(key, expected, desired);
    count({key, expected, desired, held}, true);
    return held;
  }

  std::atomic<std::size_t> requests = 0;
  std::atomic<std::size_t> bytes = 0;

 protected:
  void count(const LogEntries& texts, bool is_request) {
    requests += is_request ? 1 : 0;
    for (const std::string& text : texts) bytes += text.size();
  }

  std::shared_ptr<Store> store_;
};

class CountingKeeper final : public CountingStore, public LogStore {
 public:
  using CountingStore::CountingStore;

  LogEntries append(const std::string& name, std::size_t from, const std::string& value) override {
    LogEntries entries = append_to_log(*store_, name, from, value);
    count(entries, true);
    return entries;
  }
  LogEntries read(const std::string& name, std::size_t from, Seconds span) override {
    LogEntries entries = read_log(*store_, name, from, span);
    count(entries, !entries.empty());
    return entries;
  }
};

void work_until_one_is_lost(ElasticGroup& group, bool is_lost, int ranks) {
  const auto ending = group.run([&](Communicator& comm) {
    std::array<int, 1> members{1};
    comm.all_reduce(members);
    EXPECT_EQ(members[0], comm.size());
    if (is_lost) throw std::runtime_error("lost");
    while (comm.size() == ranks) comm.barrier();
  });
  EXPECT_EQ(ending, ElasticGroup::Ending::finished);
}

/// That of the busiest worker. The last is lost after the first allreduce.
template <class Counter>
Traffic traffic_of_a_job(int ranks, int first_worker = 0) {
  const auto server = Store::serve("127.0.0.1:0", "token");
  std::vector<std::shared_ptr<Counter>> stores;
  {
    std::vector<std::jthread> workers;
    for (int rank = 0; rank < ranks; ++rank) {
      stores.push_back(std::make_shared<Counter>(Store::connect(server->address(), "token")));
      workers.emplace_back([rank, ranks, first_worker, store = stores.back()] {
        ElasticOptions options;
        options.initial_ranks = ranks;
        options.communicator.method = "shm:tree";
        // So that no worker gives up on a slow one, however busy the machine.
        options.communicator.timeout = std::chrono::minutes(10);
        ElasticGroup group(first_worker + rank, store, options);
        try {
          work_until_one_is_lost(group, rank == ranks - 1, ranks);
        } catch (const std::runtime_error& error) {
          EXPECT_STREQ(error.what(), "lost");
        }
      });
    }
  }
  Traffic all;
  Traffic most;
  for (const auto& store : stores) {
    all = {all.requests + store->requests, all.bytes + store->bytes};
    most = {std::max<std::size_t>(most.requests, store->requests),
            std::max<std::size_t>(most.bytes, store->bytes)};
  }
  std::printf("%d ranks: %zu requests and %zu bytes a rank, and at most %zu and %zu\n", ranks,
              all.requests / stores.size(), all.bytes / stores.size(), most.requests, most.bytes);
  return most;
}

// What a rank with a full set of children may need. The last test shows that a job can pass both.
constexpr std::size_t most_requests = 130;
constexpr std::size_t most_bytes = 15'000;

template <class Counter>
void expect_bounded_traffic() {
  for (const std::string& size : split(environment_variable("LOCKSTEP_TEST_SIZES").value_or("8,96"), ',')) {
    const Traffic traffic = traffic_of_a_job<Counter>(std::stoi(size));
    EXPECT_LT(traffic.requests, most_requests);
    EXPECT_LT(traffic.bytes, most_bytes);
  }
}

TEST(StoreTraffic, IsBoundedInTheLaunchersStore) { expect_bounded_traffic<CountingKeeper>(); }

TEST(StoreTraffic, IsBoundedInAStoreThatReadsOneKeyAtATime) { expect_bounded_traffic<CountingStore>(); }

TEST(StoreTraffic, GrowsIfTheWorkersAreNotNumberedFromZero) {
  const Traffic traffic = traffic_of_a_job<CountingStore>(128, 1000);
  EXPECT_GT(traffic.requests, most_requests);
  EXPECT_GT(traffic.bytes, most_bytes);
}

}  // namespace
}  // namespace lockstep
