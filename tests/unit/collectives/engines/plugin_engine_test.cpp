#include "collectives/engines/plugin/plugin_engine.hpp"

#include <gtest/gtest.h>

#include <cstdio>

#include "ranks.hpp"

namespace lockstep::testing {
namespace {

/// What the mock plug-in does next, and what it has seen.
struct Script {
  lockstep_status status = LOCKSTEP_OK;
  int world = 0;
  int runs = 0;
  int aborts = 0;
  int destroyed = 0;
  lockstep_call last{};
  lockstep_store* store = nullptr;
} script;

lockstep_status scripted(lockstep_error* error) {
  error->peer = 7;
  std::snprintf(error->message, sizeof error->message, "as scripted");
  return script.status;
}

class PluginEngine : public ::testing::Test {
 protected:
  void SetUp() override {
    script = {};
    lockstep_plugin& table = plugin.table;
    table.name = "mock";
    table.create = [](const lockstep_setup* setup, lockstep_group* group, lockstep_error* error) {
      script.store = setup->store;
      if (script.world != 0) group->size = script.world;
      return scripted(error);
    };
    table.destroy = [](lockstep_group*) { ++script.destroyed; };
    table.objection = [](const lockstep_group*, const lockstep_call*) -> const char* { return nullptr; };
    table.run = [](lockstep_group*, const lockstep_call* call, lockstep_error* error) {
      ++script.runs;
      script.last = *call;
      return scripted(error);
    };
    table.abort = [](lockstep_group*) { ++script.aborts; };
  }

  void add_start() {
    plugin.table.start = [](lockstep_group*, const lockstep_call*, void**, lockstep_error*) {
      return LOCKSTEP_OK;
    };
    plugin.table.test = [](lockstep_group*, void*, lockstep_error* error) { return scripted(error); };
  }

  std::unique_ptr<Engine> make(const Membership& membership = {}) {
    return make_plugin_engine(plugin, "", membership, options, Repairs::on);
  }

  Plugin plugin;
  Options options;
  const Call barrier{};
};

TEST_F(PluginEngine, GivesAnOpOnlyToACollectiveThatReduces) {
  const auto engine = make();
  engine->run({.collective = Collective::reduce, .type = DataType::int16, .reduction = Op::max, .count = 9});
  EXPECT_EQ(script.last.op, LOCKSTEP_MAX);
  EXPECT_EQ(script.last.type, LOCKSTEP_INT16);
  EXPECT_EQ(script.last.element_size, 2U);
  engine->run({.collective = Collective::broadcast});
  EXPECT_EQ(script.last.op, LOCKSTEP_NO_OP);
}

TEST_F(PluginEngine, KeepsScalingAndCompressionFromAPluginThatDidNotAsk) {
  const Call scaled{.collective = Collective::all_reduce, .reduction = Reduction().scaled(1, 0.5)};
  const Call compressed{.collective = Collective::all_reduce,
                        .reduction = Reduction().compressed(Compression::float16)};
  EXPECT_NE(make()->objection(scaled), "");
  EXPECT_FALSE(make()->info().flushes_to_zero);
  plugin.table.flags = LOCKSTEP_TAKES_SCALES | LOCKSTEP_FLUSHES_TO_ZERO;
  EXPECT_EQ(make()->objection(scaled), "");
  EXPECT_NE(make()->objection(compressed), "");
  EXPECT_TRUE(make()->info().flushes_to_zero);
}

TEST_F(PluginEngine, AFailureKeepsItsCodeAndPeerAndEndsAllCalls) {
  const auto engine = make();
  script.status = LOCKSTEP_PEER_LOST;
  const Error error = error_of([&] { engine->run(barrier); });
  EXPECT_EQ(error.code(), ErrorCode::peer_lost);
  EXPECT_EQ(error.peer(), 7);
  EXPECT_STREQ(error.what(), "barrier on mock: as scripted");

  engine->poison(Error(ErrorCode::aborted, "later"));
  EXPECT_EQ(error_of([&] { engine->run(barrier); }).code(), ErrorCode::peer_lost);
  EXPECT_EQ(script.runs, 1);
  EXPECT_EQ(script.aborts, 1);
}

TEST_F(PluginEngine, AnUnknownStatusIsAFailure) {
  const auto engine = make();
  script.status = LOCKSTEP_PENDING;
  EXPECT_EQ(error_of([&] { engine->run(barrier); }).code(), ErrorCode::aborted);
}

TEST_F(PluginEngine, DestroysOnlyWhatWasCreated) {
  script.status = LOCKSTEP_ABORTED;
  EXPECT_STREQ(error_of([&] { make(); }).what(), "cannot start mock: as scripted");
  EXPECT_EQ(script.destroyed, 0);
}

TEST_F(PluginEngine, RefusesAWorldOfAnotherSizeThanTheLaunchers) {
  script.world = 1;
  EXPECT_EQ(error_of([&] { make({.size = 4}); }).code(), ErrorCode::invalid_argument);
  EXPECT_EQ(script.aborts, 1);
  EXPECT_EQ(script.destroyed, 1);
  script.world = 3;
  EXPECT_EQ(make()->size(), 3);
}

TEST_F(PluginEngine, ABegunCallFinishesOrPassesItsDeadline) {
  EXPECT_EQ(make()->start(barrier), nullptr);
  add_start();
  options.timeout = std::chrono::milliseconds(1);
  const auto engine = make();
  EXPECT_TRUE(engine->start(barrier)->test());

  script.status = LOCKSTEP_PENDING;
  const auto pending = engine->start(barrier);
  EXPECT_EQ(error_of([&] {
              while (!pending->test()) engine->idle();
            }).code(),
            ErrorCode::timeout);
  EXPECT_EQ(script.aborts, 1);
}

TEST_F(PluginEngine, SplitsThroughTheStoreWithKeysOfTheChildsOwn) {
  options.timeout = std::chrono::milliseconds(1);
  const auto store = Store::in_memory();
  const auto parent = make({.size = 2, .store = store, .prefix = "parent/"});
  lockstep_store* parents = script.store;
  EXPECT_EQ(parent->split(-1, {}), nullptr);
  const auto child = parent->split(0, {.store = store, .prefix = "child/"});
  EXPECT_EQ(child->size(), 1);

  lockstep_error error{};
  const void* value = nullptr;
  std::size_t bytes = 0;
  ASSERT_EQ(parents->set(parents, "key", "a\0b", 3, &error), LOCKSTEP_OK);
  ASSERT_EQ(parents->wait(parents, "key", &value, &bytes, &error), LOCKSTEP_OK);
  EXPECT_EQ(std::string(static_cast<const char*>(value), bytes), std::string("a\0b", 3));
  EXPECT_EQ(script.store->wait(script.store, "key", &value, &bytes, &error), LOCKSTEP_TIMEOUT);
}

}  // namespace
}  // namespace lockstep::testing
