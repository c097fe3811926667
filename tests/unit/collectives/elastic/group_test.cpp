// Workers as threads. A death is an exception that leaves run(); real signals are the drills' job.
#include <latch>

#include "collectives/elastic/journal.hpp"
#include "collectives/engines/ranks.hpp"

namespace lockstep::testing {
namespace {

using elastic::Journal;
using Ending = ElasticGroup::Ending;

struct Death {};
constexpr int total_steps = 12;
constexpr int micro_batches = 6;

/// A training loop in integers, whose result does not depend on how the micro-batches are dealt.
struct Learner {
  Values weights = Values(300);
  Values momentum = Values(300);
  int step = 0;

  [[nodiscard]] Values gradient(int rank, int size) const {
    Values sum(weights.size());
    for (int micro = rank; micro < micro_batches; micro += size) {
      for (std::size_t i = 0; i < sum.size(); ++i)
        sum[i] += static_cast<std::uint32_t>(fold(weights[i], step, micro, i));
    }
    return sum;
  }
  void update(const Values& sum) {
    for (std::size_t i = 0; i < sum.size(); ++i) weights[i] += momentum[i] = 3 * momentum[i] + sum[i];
    ++step;
  }
  bool operator==(const Learner&) const = default;
};

Learner undisturbed(int steps = total_steps) {
  Learner learner;
  while (learner.step < steps) learner.update(learner.gradient(0, 1));
  return learner;
}

enum class Moment { before_sum, after_sum, in_reset };

struct Scenario {
  using Script = std::function<void(int worker, ElasticGroup&, int step, Moment)>;
  struct Result {
    std::optional<Ending> ending;
    Learner learner;
    bool is_keeper = false;
    std::vector<int> sizes;
  };

  Result work(int worker, const std::shared_ptr<Store>& own_store = nullptr) {
    Result result;
    Learner& learner = result.learner;
    // Only the first worker's start counts.
    if (worker != 0) learner.momentum[0] = 99;
    ElasticGroup group(worker, own_store ? own_store : store, options);
    group.add("weights", learner.weights);
    // As bytes, so that every scenario covers both kinds of state.
    Values& momentum = learner.momentum;
    group.add(
        "momentum",
        [&] { return std::string(reinterpret_cast<char*>(momentum.data()), 4 * momentum.size()); },
        [&](const std::string& bytes) {
          bytes.copy(reinterpret_cast<char*>(momentum.data()), bytes.size());
        });
    group.add_object("step", learner.step);
    group.on_reset([&](Communicator& /*comm*/, const Reset& reset) {
      result.sizes.push_back(reset.ranks_after);
      EXPECT_EQ(reset.steps, learner.step);
      script(worker, group, learner.step, Moment::in_reset);
    });
    try {
      result.ending = group.run([&](Communicator& comm) {
        while (learner.step < total_steps) {
          script(worker, group, learner.step, Moment::before_sum);
          Values sum = learner.gradient(comm.rank(), comm.size());
          comm.all_reduce(sum);
          script(worker, group, learner.step, Moment::after_sum);
          learner.update(sum);
          group.commit();
        }
      });
    } catch (const Death&) {
    }
    result.is_keeper = group.is_keeper();
    return result;
  }

  std::vector<Result> run(int workers) {
    std::vector<Result> results(static_cast<std::size_t>(workers));
    on_threads(workers, [&](int worker) {
      if (worker >= options.initial_ranks) latecomers.wait();
      results[static_cast<std::size_t>(worker)] = work(worker);
    });
    return results;
  }

  ElasticOptions options;
  Script script;
  std::shared_ptr<Store> store = Store::in_memory();
  std::latch latecomers{1};
};

void expect_finished(const Scenario::Result& result) {
  EXPECT_EQ(result.ending, Ending::finished);
  EXPECT_TRUE(result.learner == undisturbed());
}

TEST(Elastic, ADeathAtAnyMomentChangesNoBit) {
  for (const char* method : {"shm", "tcp:ring"}) {
    for (const int interval : {1, 3}) {
      for (const Moment moment : {Moment::before_sum, Moment::after_sum}) {
        for (const int victim : {0, 2}) {
          const int fatal_step = victim == 0 ? 4 : total_steps - 1;
          Scenario scenario{
              {.communicator = {.method = method}, .commit_interval = interval, .initial_ranks = 3}};
          scenario.script = [&](int worker, ElasticGroup& /*group*/, int step, Moment now) {
            if (worker == victim && step == fatal_step && now == moment) throw Death();
          };
          const auto results = scenario.run(3);
          expect_finished(results[1]);
          expect_finished(results[static_cast<std::size_t>(2 - victim)]);
          EXPECT_NE(results[1].is_keeper, results[static_cast<std::size_t>(2 - victim)].is_keeper);
          EXPECT_EQ(results[1].sizes.back(), 2);
        }
      }
    }
  }
}

TEST(Elastic, DeathsDuringResetsLeaveOneToFinish) {
  Scenario scenario{{.initial_ranks = 4}};
  scenario.script = [](int worker, ElasticGroup& group, int step, Moment now) {
    if (worker == 0 ? step == 3 : worker < 3 && now == Moment::in_reset && group.generation() > worker)
      throw Death();
  };
  expect_finished(scenario.run(4)[3]);
}

TEST(Elastic, OneLeavesTheJobWaitsAndAnotherJoinsOffTheCommitCycle) {
  Scenario scenario{{.commit_interval = 3, .initial_ranks = 2, .min_ranks = 2}};
  std::once_flag once;
  scenario.script = [&](int worker, ElasticGroup& group, int step, Moment /*now*/) {
    if (worker != 0 || step != 4) return;
    group.leave();
    std::call_once(once, [&] { scenario.latecomers.count_down(); });
  };
  const auto results = scenario.run(3);
  EXPECT_EQ(results[0].ending, Ending::left);
  EXPECT_EQ(results[0].learner.step, 6);
  expect_finished(results[1]);
  expect_finished(results[2]);
}

/// Notes each key that its one worker reads.
class KeySpy final : public Store {
 public:
  explicit KeySpy(std::shared_ptr<Store> store) : store_(std::move(store)) {}

  void set(const std::string& key, const std::string& value) override { store_->set(key, value); }
  std::optional<std::string> wait(const std::string& key, Duration timeout) override {
    if (!key.starts_with("elastic/event/")) keys.push_back(key);
    return store_->wait(key, timeout);
  }
  std::string compare_and_swap(const std::string& key, const std::string& expected,
                               const std::string& desired) override {
    return store_->compare_and_swap(key, expected, desired);
  }

  /// But for the journal's, which another thread reads.
  std::vector<std::string> keys;

 private:
  std::shared_ptr<Store> store_;
};

TEST(Elastic, AFreshWorkerAfterTwoResetsReadsNoKeyOfAnOlderGeneration) {
  Scenario scenario{{.initial_ranks = 3, .min_ranks = 2}};
  scenario.script = [&](int worker, ElasticGroup& group, int step, Moment now) {
    if (now != Moment::before_sum || worker > 1 || group.generation() != worker + 1 ||
        step < 3 * (worker + 1))
      return;
    if (worker == 1) scenario.latecomers.count_down();
    throw Death();
  };
  const auto spy = std::make_shared<KeySpy>(scenario.store);
  on_threads(4, [&](int worker) {
    if (worker == 3) scenario.latecomers.wait();
    const Scenario::Result result = scenario.work(worker, worker == 3 ? spy : nullptr);
    if (worker > 1) expect_finished(result);
  });
  ASSERT_FALSE(spy->keys.empty());
  for (const std::string& key : spy->keys) EXPECT_TRUE(key.starts_with("generation3/")) << key;
}

TEST(Elastic, BelowTheMinimumItGivesUpAndOneKeepsTheState) {
  Scenario scenario{{.initial_ranks = 3, .min_ranks = 3, .wait_for_minimum = std::chrono::milliseconds(20)}};
  std::latch have_made_five(3);
  scenario.script = [&](int worker, ElasticGroup& /*group*/, int step, Moment now) {
    if (step != 5 || now != Moment::before_sum) return;
    have_made_five.arrive_and_wait();
    if (worker == 0) throw Death();
  };
  const auto results = scenario.run(3);
  EXPECT_EQ(results[2].ending, Ending::gave_up);
  EXPECT_TRUE(results[1].is_keeper && !results[2].is_keeper);
  EXPECT_TRUE(results[1].learner == undisturbed(5));
}

TEST(Elastic, AFrozenWorkerIsDroppedAndDoesNoHarmWhenItWakes) {
  Scenario scenario{{.communicator = {.timeout = std::chrono::seconds(2)}, .initial_ranks = 3}};
  std::latch others_went_on(1);
  std::once_flag once;
  scenario.script = [&](int worker, ElasticGroup& group, int step, Moment now) {
    if (worker == 0 && step == 2 && now == Moment::after_sum && group.generation() == 1)
      others_went_on.wait();
    if (worker == 1 && step == 5) std::call_once(once, [&] { others_went_on.count_down(); });
  };
  const auto results = scenario.run(3);
  expect_finished(results[1]);
  expect_finished(results[2]);
  EXPECT_EQ(results[1].sizes[1], 2);
  // It may have come back in time to finish.
  if (results[0].ending != Ending::left) expect_finished(results[0]);
}

// Of 12 workers, 0 is the root of the tree, and 1 and 3 are the parents of 2 and 4.
TEST(Elastic, ALargeGroupOutlivesItsTreesParentsALeaveAndAJoin) {
  Scenario scenario{{.initial_ranks = 12}};
  std::once_flag once;
  scenario.script = [&](int worker, ElasticGroup& group, int step, Moment now) {
    if (worker == 1 && step == 2 && now == Moment::after_sum) throw Death();
    if (worker == 0 && group.generation() > 1) throw Death();
    if (worker == 3 && step == 4) group.leave();
    if (worker != 2 || step != 6) return;
    std::call_once(once, [&] { scenario.latecomers.count_down(); });
    Journal journal(scenario.store);
    while (!journal.view().group_state.has(12) && journal.follow(Seconds(60))) {
    }
  };
  const auto results = scenario.run(13);
  EXPECT_EQ(results[3].ending, Ending::left);
  for (const int worker : {2, 4, 11}) expect_finished(results[worker]);
  if (results[12].ending != Ending::left) expect_finished(results[12]);
}

TEST(Elastic, AFrozenParentCostsItsChildrenNothing) {
  Scenario scenario{{.communicator = {.timeout = std::chrono::seconds(4)}, .initial_ranks = 12}};
  std::latch others_went_on(1);
  std::once_flag once;
  scenario.script = [&](int worker, ElasticGroup& group, int step, Moment now) {
    if (worker == 1 && step == 2 && now == Moment::after_sum && group.generation() == 1)
      others_went_on.wait();
    if (worker == 2 && step == 5) std::call_once(once, [&] { others_went_on.count_down(); });
  };
  const auto results = scenario.run(12);
  expect_finished(results[2]);
  EXPECT_EQ(results[2].sizes[1], 11);
}

TEST(Elastic, AWorkerWithOtherStateIsRefusedAndTheRestGoOn) {
  Scenario scenario{{.initial_ranks = 2}, [](int, ElasticGroup&, int, Moment) {}};
  on_threads(2, [&](int worker) {
    if (worker == 0) return expect_finished(scenario.work(0));
    ElasticGroup group(worker, scenario.store, scenario.options);
    Values weights(7);
    group.add("weights", weights);
    EXPECT_TRUE(mentions(error_of([&] { group.run([](Communicator&) {}); }), "differs from the job's"));
  });
}

TEST(Elastic, AFailureThatNeverGoesAwayEndsTheJob) {
  ElasticGroup group(0, Store::in_memory());
  EXPECT_EQ(group.run([](Communicator&) { throw Error(ErrorCode::aborted, "again"); }), Ending::gave_up);
  EXPECT_TRUE(group.is_keeper());
}

}  // namespace
}  // namespace lockstep::testing
