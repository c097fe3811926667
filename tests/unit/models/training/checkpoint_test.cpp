#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <sys/resource.h>

#include <bit>
#include <csignal>
#include <cstring>
#include <set>

#include "models/files.hpp"
#include "models/nn/safetensors.hpp"
#include "models/training/checkpoints/checkpointer.hpp"
#include "models/training/checkpoints/resume.hpp"
#include "models/training/threaded_training.hpp"

namespace lockstep::testing {
namespace {

Checkpoint checkpoint_at(std::int64_t generation, std::int64_t step) {
  const auto value = static_cast<float>(step);
  return {.generation = generation,
          .settings = stored_settings({}),
          .data_digest = "d",
          .total_steps = 100,
          .steps = step,
          .updates = step,
          .last_step = {0.25, 3, 0},
          .parameters = {value, -1, 2},
          .buffers = {3},
          .moments = {4, value, 6}};
}

class Checkpoints : public FileTest {
 protected:
  [[nodiscard]] std::set<std::string> names() const {
    std::set<std::string> found;
    for (const auto& entry : std::filesystem::directory_iterator(folder()))
      found.insert(entry.path().filename());
    return found;
  }
  FoundCheckpoint latest() {
    return find_checkpoint(folder(), [&](const std::string& cause) { complaints.push_back(cause); });
  }
  /// Whether the bytes are refused, or else read as exactly this checkpoint.
  bool never_misread(const std::string& bytes, const std::string& whole) {
    write("file", bytes);
    try {
      return encode_checkpoint(read_checkpoint(folder() / "file")) == whole;
    } catch (const Error& error) {
      return error.code() == ErrorCode::invalid_argument;
    }
  }

  std::vector<std::string> complaints;
};

RC_GTEST_FIXTURE_PROP(Checkpoints, EveryBitComesBack, (const std::vector<std::uint32_t>& bits, double loss)) {
  Checkpoint written = checkpoint_at(*rc::gen::inRange(0, 1000), *rc::gen::inRange(0, 1000));
  written.last_step.loss = loss;
  for (const std::uint32_t word : bits) written.moments.push_back(std::bit_cast<float>(word));
  const Checkpoint read = read_checkpoint(store_checkpoint(folder(), written));
  RC_ASSERT(read.last_step.loss == loss && read.steps == written.steps &&
            read.generation == written.generation);
  RC_ASSERT(read.parameters == written.parameters && read.moments.size() == written.moments.size());
  RC_ASSERT(std::memcmp(read.moments.data(), written.moments.data(), 4 * read.moments.size()) == 0);
}

RC_GTEST_FIXTURE_PROP(Checkpoints, AnyEditIsRefusedOrHarmless, (const std::string& inserted)) {
  const std::string whole = encode_checkpoint(checkpoint_at(1, 7));
  std::string edited = whole;
  edited.replace(*rc::gen::inRange<std::size_t>(0, whole.size()), *rc::gen::inRange<std::size_t>(0, 9),
                 inserted);
  RC_ASSERT(never_misread(edited, whole));
}

TEST_F(Checkpoints, AFlippedBitOrACutInAnyByteIsNeverMisread) {
  const std::string whole = encode_checkpoint(checkpoint_at(1, 7));
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] = static_cast<char>(flipped[i] ^ (1 << (i % 7)));
    ASSERT_TRUE(never_misread(flipped, whole)) << i;
    ASSERT_TRUE(never_misread(whole.substr(0, i), "")) << i;
  }
}

TEST_F(Checkpoints, ANewerVersionAndAFileOfWeightsAreNamed) {
  write("newer", encode_safetensors({}, {{"lockstep_checkpoint", "2"}}));
  write("weights", encode_safetensors({}, {{"format", "pt"}}));
  EXPECT_TRUE(refuses([&] { read_checkpoint(folder() / "newer"); }, "version 2"));
  EXPECT_TRUE(refuses([&] { read_checkpoint(folder() / "weights"); }, "--init"));
}

TEST_F(Checkpoints, TheLatestTwoStayAndAKilledWriteIsClearedAway) {
  write("notes.txt", "the user's");
  for (const int step : {8, 9, 10}) store_checkpoint(folder(), checkpoint_at(1, step));
  // Past the limit on a file's size, the kernel kills the writer.
  const auto write_and_die = [&] {
    const rlimit little{99, 99};
    const rlimit none{0, 0};
    std::signal(SIGXFSZ, SIG_DFL);
    if (setrlimit(RLIMIT_CORE, &none) == 0 && setrlimit(RLIMIT_FSIZE, &little) == 0)
      store_checkpoint(folder(), checkpoint_at(1, 11));
  };
  EXPECT_EXIT(write_and_die(), ::testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_EQ(names().size(), 4U);
  EXPECT_EQ(latest().checkpoint.steps, 10);
  EXPECT_TRUE(complaints.empty());
  store_checkpoint(folder(), checkpoint_at(2, 11));
  EXPECT_EQ(names(), (std::set<std::string>{"notes.txt", "g1-step10.safetensors", "g2-step11.safetensors"}));
}

TEST_F(Checkpoints, AWriterOfAnOlderGenerationDoesNoHarm) {
  for (const int step : {5, 6}) store_checkpoint(folder(), checkpoint_at(10, step));
  for (const int step : {6, 7, 8}) store_checkpoint(folder(), checkpoint_at(9, step));
  EXPECT_EQ(latest().path, folder() / "g10-step6.safetensors");
  EXPECT_TRUE(names().contains("g10-step5.safetensors"));
}

TEST_F(Checkpoints, ADamagedOneIsPassedOverAndNamed) {
  for (const int step : {1, 2}) store_checkpoint(folder(), checkpoint_at(0, step));
  write("g0-step2.safetensors", "");
  EXPECT_EQ(latest().checkpoint.steps, 1);
  ASSERT_EQ(complaints.size(), 1U);
  EXPECT_NE(complaints[0].find("g0-step2"), std::string::npos);
  write("g0-step1.safetensors", "");
  EXPECT_TRUE(refuses([&] { latest(); }, "none of the checkpoints"));
}

TEST_F(Checkpoints, NoneIsWrittenOfAStepThatAResetMayUndo) {
  const TrainingConfig config{
      .model = "lenet",
      .recovery = {.in_place = true, .commit_interval = 3, .checkpoints = folder(), .checkpoint_every = 4}};
  const Dataset data = small_data(4);
  TrainingState state{Network(network_options(config, data)), Optimizer(config.optimizer, 1)};
  {
    Checkpointer checkpointer(config, data, state, [](const CheckpointWrite& /*write*/) {});
    const auto step_through = [&](std::int64_t generation, std::int64_t first, std::int64_t last) {
      checkpointer.begin_generation(generation);
      for (state.steps = first; state.steps <= last; ++state.steps) checkpointer.after_step();
    };
    step_through(1, 1, 6);
    step_through(2, 4, 7);
  }
  EXPECT_EQ(names(), std::set<std::string>{"g2-step4.safetensors"});
}

}  // namespace
}  // namespace lockstep::testing
