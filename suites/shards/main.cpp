// One GoogleTest test for each shard. `--list-shards FILE` writes the script that tells ctest of them.

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "launch/hosts/gpus.hpp"
#include "launch/job.hpp"
#include "launch/pools/shim.hpp"
#include "launch/task.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"
#include "suites/conformance/worker/worker.hpp"
#include "suites/shards/shards.hpp"

#ifdef LOCKSTEP_HAS_MODELS
#include "suites/drills/training/training_drill.hpp"
#include "suites/shards/training.hpp"
#include "suites/sync/sync_checks.hpp"
#include "suites/training/worker.hpp"
#endif

namespace lockstep::shards {
namespace {

/// Runs one shard, or skips it if its method is unavailable.
class ShardTest : public testing::Test {
 public:
  explicit ShardTest(Shard shard) : shard_(std::move(shard)) {}

  void TestBody() override {
    const Availability library = probe(shard_.method, options_for(shard_.method.name));
    if (!library.available) GTEST_SKIP() << shard_.method.name << " is unavailable: " << library.reason;
    shard_.suite == "check" ? check() : train(library);
  }

 private:
  void check() const {
    const conformance::CheckResult result =
        conformance::check_method(settings_of(shard_), [](const Record&) {});
    std::cout << summary_of(result) << '\n';
    EXPECT_TRUE(result.passed());
    EXPECT_EQ(result.vanished.size(), 0U) << "a known bug no longer reproduces";
  }

  void train([[maybe_unused]] const Availability& library) const {
#ifdef LOCKSTEP_HAS_MODELS
    const std::filesystem::path out = std::filesystem::absolute(shard_.name());
    std::filesystem::remove_all(out);
    if (shard_.suite == "drill") return test_drills(shard_.method, library, out);
    if (shard_.part.empty()) return test_training_engine(shard_.method, most_ranks(library, {}), out);
    if (shard_.needs_gpus())
      return test_strategy_on_gpus(shard_.method, shard_.part, most_ranks(library, {}), out);
    test_training_strategy(shard_.method, shard_.part, out);
#else
    GTEST_SKIP() << "the models were not built; they need oneDNN";
#endif
  }

  Shard shard_;
};

/// Writes ctest's resource file, and returns how many GPUs are in it.
int write_gpu_file(const std::string& path) {
  // With it, a method counts the ranks that may share the GPUs.
  unsetenv("LOCKSTEP_NCCL_SHARE_GPU");
  int count = 0;
  for (const Shard& shard : all_shards()) {
    if (shard.needs_gpus() && shard.suite == "drill")
      count = std::max(count, probe(shard.method, options_for(shard.method.name)).gpus);
  }
  std::vector<std::string> gpus;
  gpus.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) gpus.push_back(fmt::format(R"({{"id": "{}"}})", ordinal));
  if (count > 0) {
    std::ofstream(path) << fmt::format(
        R"({{"version": {{"major": 1, "minor": 0}}, "local": [{{"gpus": [{}]}}]}})", join(gpus, ", "));
  }
  return count;
}

/// Hides the GPUs that ctest has not given to this test.
void keep_to_given_gpus() {
  const std::vector<std::string> visible =
      split(environment_variable("CUDA_VISIBLE_DEVICES").value_or(""), ',');
  std::vector<std::string> given;
  // Each is "id:ORDINAL,slots:1".
  while (const auto group =
             environment_variable(fmt::format("CTEST_RESOURCE_GROUP_{}_GPUS", given.size()).c_str())) {
    const auto ordinal = to_integer(group->substr(3, group->find(',') - 3));
    if (!ordinal) refuse("ctest gave the GPU '{}', but a GPU's id must be its ordinal", *group);
    given.push_back(visible.empty() ? std::to_string(*ordinal) : visible.at(*ordinal));
  }
  if (given.empty()) return;
  setenv("CUDA_VISIBLE_DEVICES", join(given, ",").c_str(), 1);
  fmt::print("ctest gives this test the GPUs {}\n", join(given, ", "));
}

void run_worker(const std::string& name, const std::string& text) {
  std::vector<TaskRunner> runners{launch::shim_worker, conformance::check_worker};
#ifdef LOCKSTEP_HAS_MODELS
  runners.insert(runners.end(), {train_worker, drill::drill_worker, sync_checks_worker});
#endif
  for (const TaskRunner& runner : runners) {
    if (runner.name == name) return runner.run(text);
  }
  refuse("unknown worker '{}'", name);
}

int run_tests(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  keep_to_given_gpus();
  for (const Shard& shard : all_shards()) {
    testing::RegisterTest(shard.suite.c_str(), shard.test_name().c_str(), nullptr, nullptr, __FILE__,
                          __LINE__, [shard]() -> ShardTest* { return new ShardTest(shard); });
  }
  const int status = RUN_ALL_TESTS();
  if (GTEST_FLAG_GET(list_tests)) return status;
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  if (tests.test_to_run_count() == 0) return 1;
  return tests.skipped_test_count() == tests.test_to_run_count() ? 77 : status;
}

}  // namespace
}  // namespace lockstep::shards

int main(int argc, char** argv) {
  using namespace lockstep;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 3 && words[0] == "worker") {
    shards::run_worker(words[1], words[2]);
    return 0;
  }
  if (words.size() == 2 && words[0] == "--list-shards") {
    return (std::ofstream(words[1]) << shards::ctest_script(executable_path()) << std::flush) ? 0 : 1;
  }
  if (words.size() == 2 && words[0] == "--list-gpus") {
    std::cout << shards::write_gpu_file(words[1]);
    return 0;
  }
  return shards::run_tests(argc, argv);
}
