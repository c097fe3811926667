#include "collectives/engines/ranks.hpp"
#include "collectives/stores/scoped_store.hpp"

namespace lockstep::testing {
namespace {

/// A rank's connection to a served store, which notes every key that it ever sets.
class KeyNoter final : public Store, public KeyEraser {
 public:
  explicit KeyNoter(const std::string& address) : store_(Store::connect(address, "token")) {}

  void set(const std::string& key, const std::string& value) override {
    keys.push_back(key);
    store_->set(key, value);
  }
  std::optional<std::string> wait(const std::string& key, Duration timeout) override {
    return store_->wait(key, timeout);
  }
  std::string compare_and_swap(const std::string& key, const std::string& expected,
                               const std::string& desired) override {
    return store_->compare_and_swap(key, expected, desired);
  }
  void erase(const std::string& key) override { erase_key(*store_, key); }

  std::vector<std::string> keys;

 private:
  std::shared_ptr<Store> store_;
};

TEST(Split, LeavesNoKeysInTheStore) {
  // Larger groups meet in a tree, with other keys.
  for (const World& world : {World{"shm", 3}, World{"tcp", 12}}) {
    const auto served = Store::serve("127.0.0.1:0", "token");
    on_threads(world.size, [&](int rank) {
      const auto store = std::make_shared<KeyNoter>(served->address());
      Communicator comm(rank, world.size, store, world.options_of(rank));
      store->keys.clear();
      for (int round = 0; round < 2; ++round) comm.split(0)->split(rank % 2)->barrier();
      EXPECT_GE(store->keys.size(), 2U);
      for (const std::string& key : store->keys) EXPECT_FALSE(served->wait(key, Store::Duration(0))) << key;
    });
  }
}

}  // namespace
}  // namespace lockstep::testing
