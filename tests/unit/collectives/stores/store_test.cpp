// What every built-in store does alike.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <map>
#include <thread>

#include <lockstep/store.hpp>

#include "lib/os/machine.hpp"
#include "lib/token.hpp"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

/// The test commands.etcd starts one, and runs this program.
std::string etcd_url() { return environment_variable("LOCKSTEP_TEST_ETCD").value_or(""); }

std::vector<std::string> kinds_of_store() {
  std::vector<std::string> kinds{"in_memory", "served", "connected"};
  if (!etcd_url().empty()) kinds.emplace_back("etcd");
  return kinds;
}

/// Two handles on one table.
struct Handles {
  explicit Handles(const std::string& kind) {
    const std::string token = random_token();
    if (kind == "in_memory") {
      store = other = Store::in_memory();
      return;
    }
    other = kind == "etcd" ? Store::connect(etcd_url(), token) : Store::serve("127.0.0.1:0", token);
    store = Store::connect(other->address(), token);
    if (kind == "served") std::swap(store, other);
  }
  std::shared_ptr<Store> other;
  std::shared_ptr<Store> store;
};

class EveryStore : public testing::TestWithParam<std::string> {
 protected:
  Handles handles_{GetParam()};
  Store& store_ = *handles_.store;
  Store& other_ = *handles_.other;
};

INSTANTIATE_TEST_SUITE_P(Stores, EveryStore, testing::ValuesIn(kinds_of_store()),
                         [](const auto& test) { return test.param; });

TEST_P(EveryStore, ActsLikeAMap) {
  EXPECT_TRUE(rc::check([] {
    const Handles handles(GetParam());
    std::map<std::string, std::string> model;
    for (int left = *rc::gen::inRange(0, 30); left > 0; --left) {
      Store& store = *rc::gen::arbitrary<bool>() ? *handles.store : *handles.other;
      const auto key = *rc::gen::element<std::string>("", "a", std::string("a\0b", 3));
      const auto value = *rc::gen::arbitrary<std::string>();
      const std::string held = model.contains(key) ? model[key] : "";
      if (*rc::gen::arbitrary<bool>()) {
        store.set(key, model[key] = value);
      } else {
        const auto expected = *rc::gen::element(held, "", "other");
        if (expected == held) model[key] = value;
        RC_ASSERT(store.compare_and_swap(key, expected, value) == (expected == held ? value : held));
      }
      const auto found = handles.store->wait(key, 0s);
      RC_ASSERT(found.has_value() == model.contains(key));
      if (found) RC_ASSERT(*found == model[key]);
    }
  }));
}

TEST_P(EveryStore, WaitEndsWhenTheKeyIsSet) {
  for (Store* setter : {&store_, &other_}) {
    const std::string key = setter == &store_ ? "own" : "other's";
    const std::jthread thread([&] {
      std::this_thread::sleep_for(10ms);
      setter->set(key, "value");
    });
    EXPECT_EQ(store_.wait(key, Store::Duration::max()), "value");
  }
}

TEST_P(EveryStore, WaitGivesNothingAfterItsTimeout) {
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(store_.wait("key", 20ms), std::nullopt);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 20ms);
  EXPECT_EQ(store_.wait("key", Store::Duration::min()), std::nullopt);
  EXPECT_EQ(store_.wait("key", Store::Duration(std::numeric_limits<double>::quiet_NaN())), std::nullopt);
}

TEST_P(EveryStore, OneThreadWinsEachSwap) {
  constexpr int threads = 6;
  constexpr int rounds = 40;
  std::vector<std::vector<std::string>> winners(threads);
  {
    std::vector<std::jthread> racers;
    racers.reserve(threads);
    for (int t = 0; t < threads; ++t) {
      racers.emplace_back([&, t] {
        Store& store = t % 3 == 0 ? other_ : store_;
        for (int round = 0; round < rounds; ++round) {
          winners[t].push_back(store.compare_and_swap(std::to_string(round), "", std::to_string(t)));
        }
      });
    }
  }
  for (const auto& seen : winners) EXPECT_EQ(seen, winners[0]);
}

TEST_P(EveryStore, EachSwapTakesEffectOnce) {
  constexpr int threads = 4;
  constexpr int rounds = 10;
  {
    std::vector<std::jthread> racers;
    racers.reserve(threads);
    for (int t = 0; t < threads; ++t) {
      racers.emplace_back([&store = t % 2 == 0 ? other_ : store_, mark = static_cast<char>('a' + t)] {
        std::string seen;
        for (int wins = 0; wins < rounds;) {
          const std::string longer = seen + mark;
          seen = store.compare_and_swap("log", seen, longer);
          if (seen == longer) ++wins;
        }
      });
    }
  }
  EXPECT_EQ(store_.wait("log", 0s).value_or("").size(), std::size_t{threads} * rounds);
}

TEST_P(EveryStore, TakesOneMebibyteAndNoMore) {
  const std::string largest(std::size_t{1} << 20, 'x');
  store_.set(largest, largest);
  EXPECT_TRUE(store_.compare_and_swap(largest, largest, largest) == largest);
  EXPECT_THROW(store_.set("key", largest + "x"), Error);
  EXPECT_THROW(store_.wait(largest + "x", 0s), Error);
  EXPECT_THROW(store_.compare_and_swap("key", largest + "x", ""), Error);
  EXPECT_TRUE(other_.wait(largest, 0s) == largest);
}

}  // namespace
}  // namespace lockstep
