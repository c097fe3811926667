// What a rank asks of the store to start, reset and finish, counted at two sizes of job.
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
  double requests = 0;
  double bytes = 0;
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

class CountingKeeper final : public CountingStore, public LogKeeper {
 public:
  using CountingStore::CountingStore;

  LogEntries append(const std::string& name, std::size_t from, const std::string& value) override {
    LogEntries entries = append_to_log(*store_, name, from, value);
    count(entries, true);
    return entries;
  }
  LogEntries read(const std::string& name, std::size_t from, std::size_t wanted, Seconds span) override {
    LogEntries entries = read_log(*store_, name, from, wanted, span);
    count(entries, entries.size() >= wanted);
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

/// The mean over the workers, of which the last is lost after the first allreduce.
template <class Counter>
Traffic traffic_of_a_job(int ranks) {
  const auto server = Store::serve("127.0.0.1:0", "token");
  std::vector<std::shared_ptr<Counter>> stores;
  {
    std::vector<std::jthread> workers;
    for (int rank = 0; rank < ranks; ++rank) {
      stores.push_back(std::make_shared<Counter>(Store::connect(server->address(), "token")));
      workers.emplace_back([rank, ranks, store = stores.back()] {
        ElasticOptions options;
        options.initial_ranks = ranks;
        options.communicator.method = "shm:tree";
        ElasticGroup group(rank, store, options);
        try {
          work_until_one_is_lost(group, rank == ranks - 1, ranks);
        } catch (const std::runtime_error& error) {
          EXPECT_STREQ(error.what(), "lost");
        }
      });
    }
  }
  Traffic mean;
  for (const auto& store : stores) {
    mean.requests += static_cast<double>(store->requests) / ranks;
    mean.bytes += static_cast<double>(store->bytes) / ranks;
  }
  std::printf("%d ranks: %.0f requests and %.0f bytes a rank\n", ranks, mean.requests, mean.bytes);
  return mean;
}

// The second test shows that this one can fail.
constexpr double most_requests = 80;

TEST(StoreTraffic, RequestsPerRankAreBounded) {
  for (const std::string& size : split(environment_variable("LOCKSTEP_TEST_SIZES").value_or("6,24"), ',')) {
    EXPECT_LT(traffic_of_a_job<CountingKeeper>(std::stoi(size)).requests, most_requests);
  }
}

TEST(StoreTraffic, TheyGrowInAStoreThatReadsOneEventAtATime) {
  EXPECT_GT(traffic_of_a_job<CountingStore>(24).requests, most_requests);
}

}  // namespace
}  // namespace lockstep
