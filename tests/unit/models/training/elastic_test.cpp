// The real trainer in an ElasticGroup, with workers as threads.
#include <malloc.h>

#include <barrier>
#include <filesystem>
#include <fstream>

#include <lockstep/elastic.hpp>

#include "models/training/threaded_training.hpp"
#include "models/training/trainer/step_loop.hpp"

namespace lockstep::testing {
namespace {

/// An epoch is three steps.
constexpr std::size_t elastic_samples = 10;

TrainingConfig elastic_config(std::int64_t steps) {
  return {.model = "lenet",
          .epochs = 0,
          .steps = steps,
          .batch = 4,
          .micro_batch = 1,
          .exact = true,
          .schedule = {.name = "cosine", .rate = 0.005}};
}

/// Its script runs between a step's last all_reduce and its update.
class ScriptedTrainer : public Trainer {
 public:
  using Trainer::Trainer;
  std::function<void(std::int64_t step)> script;

 protected:
  std::span<const float> combine(const StepInfo& info, StepResult& result) override {
    const std::span<const float> gradient = Trainer::combine(info, result);
    script(state().steps + 1);
    return gradient;
  }
};

using Script = std::function<void(int worker, std::int64_t generation, std::int64_t step)>;
struct WorkerDeath {};

/// Holds every worker that finishes to an undisturbed process, and returns the last generation.
std::int64_t train_disturbed(int workers, const TrainingConfig& config, const std::string& method,
                             const Script& script) {
  const Dataset data = small_data(elastic_samples);
  const std::vector<float> expected = train_on_threads(1, config, data).weights;
  const auto store = Store::in_memory();
  std::atomic<std::int64_t> generations = 0;
  on_threads(workers, [&](int worker) {
    ScriptedTrainer trainer(config, data);
    StepLoop loop(trainer, data, [](const StepMade& /*step*/) {}, {});
    ElasticGroup group(worker, store, {.communicator = {.method = method}, .initial_ranks = workers});
    trainer.script = [&](std::int64_t step) { script(worker, group.generation(), step); };
    for (const StatePart& part : trainer.shared_state()) group.add(part.name, part.memory);
    try {
      const auto ending = group.run([&](Communicator& comm) {
        const std::unique_ptr<Trainer, void (*)(Trainer*)> link(&trainer,
                                                                [](Trainer* t) { t->disconnect(); });
        loop.begin_generation(comm, group.generation(), trainer.connect(comm));
        loop.take_steps([&] { group.commit(); });
      });
      EXPECT_EQ(ending, ElasticGroup::Ending::finished);
      EXPECT_TRUE(std::ranges::equal(trainer.state().network.parameters(), expected));
      generations = group.generation();
    } catch (const WorkerDeath&) {
    }
  });
  return generations;
}

TEST(ElasticTraining, DeathsBeforeTheUpdateAtAnEpochsEdgeAndTwiceInOneChangeNoBit) {
  const std::array<std::int64_t, 3> fatal_steps{3, 4, 5};
  const auto script = [&](int worker, std::int64_t /*generation*/, std::int64_t step) {
    if (worker < 3 && step == fatal_steps.at(worker)) throw WorkerDeath();
  };
  EXPECT_GE(train_disturbed(4, elastic_config(9), "shm", script), 2);
}

struct Usage {
  std::int64_t heap_bytes = static_cast<std::int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd);
  std::int64_t shared_mappings = 0;
  std::int64_t threads = entries_in("/proc/self/task");
  std::int64_t descriptors = entries_in("/proc/self/fd");

  Usage() {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);)
      shared_mappings += line.find("memfd") != line.npos ? 1 : 0;
  }
  static std::int64_t entries_in(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  }
};

TEST(ElasticTraining, TwoHundredResetsLeakNothing) {
  constexpr std::int64_t first = 10;
  constexpr std::int64_t last = first + 200;
  for (const char* method : {"shm", "tcp"}) {
    std::vector<Usage> seen;
    std::barrier both(2);
    // Each generation makes a step or two, and then one worker fails a step behind the other.
    std::array<std::pair<std::int64_t, int>, 2> tries{};
    const auto script = [&](int worker, std::int64_t generation, std::int64_t /*step*/) {
      auto& [of_generation, count] = tries.at(worker);
      count = std::exchange(of_generation, generation) == generation ? count + 1 : 1;
      if (count == 1 && (generation == first || generation == last)) {
        both.arrive_and_wait();
        if (worker == 0) seen.emplace_back();
        both.arrive_and_wait();
      }
      if (count == 2 && generation < last && worker == generation % 2)
        throw Error(ErrorCode::aborted, "planted");
    };
    EXPECT_EQ(train_disturbed(2, elastic_config(2 * last), method, script), last);
    ASSERT_EQ(seen.size(), 2U);
    EXPECT_LE(seen[1].threads, seen[0].threads);
    EXPECT_LE(seen[1].descriptors, seen[0].descriptors);
    EXPECT_LE(seen[1].shared_mappings, seen[0].shared_mappings);
    // The store, which is in this process too, keeps each generation's few keys.
    EXPECT_LT(seen[1].heap_bytes - seen[0].heap_bytes, 200 * 2048) << method;
  }
}

}  // namespace
}  // namespace lockstep::testing
