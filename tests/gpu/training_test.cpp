// Fusion, accumulation and elastic state on device buffers. Every rank runs every test:
//   lockstep run --method nccl --ranks N -- gpu_training_tests

#include <gtest/gtest.h>

#include <cmath>

#include <lockstep/lockstep.hpp>

#include "collectives/communicator/environment.hpp"
#include "collectives/training/comm_stream.hpp"
#include "lib/hash.hpp"

namespace lockstep {
namespace {

using Floats = std::vector<float>;
using Window = Accumulator::Window;

/// Odd lengths, so that tensors lie unaligned in their buckets; one is empty, and one travels alone.
constexpr std::array<std::size_t, 6> lengths{5, 1031, 0, 3, 9001, 130};
constexpr std::size_t total = 10170;
constexpr std::size_t bucket_bytes = 8192;

/// Made once, since NCCL takes seconds to start. A test that fails leaves the others no chance.
std::optional<Communicator> world;

/// Gives a test tensors in device memory, a way to fill them, and a way to read them back.
class OnDevice : public testing::Test {
 public:
  static void SetUpTestSuite() { world = Communicator::from_environment(); }
  static void TearDownTestSuite() { world.reset(); }

 protected:
  OnDevice() {
    auto* next = reinterpret_cast<float*>(memory_.data());
    for (const std::size_t length : lengths)
      tensors_.emplace_back(std::exchange(next, next + length), length, Memory::device);
  }

  /// As a backward pass would, it leaves work on the stream that has not finished.
  void produce(const Floats& values) {
    stream().transfer(source_.data(), values.data(), source_.size());
    stream().copy(memory_.data(), source_.data(), source_.size());
  }

  /// On another stream, since a result must be whole by now.
  Floats result() {
    Floats values(total);
    comm_stream_.borrow(nullptr).transfer(values.data(), memory_.data(), memory_.size());
    return values;
  }

  [[nodiscard]] const device::Stream& stream() const { return comm_stream_.stream(); }
  [[nodiscard]] BucketOptions buckets(bool overlap = true) const {
    return {bucket_bytes, overlap, stream().handle()};
  }

  Communicator& comm_ = *world;
  CommStream comm_stream_ = CommStream::for_worker(comm_);
  device::Allocation source_{comm_stream_.gpu(), total * sizeof(float)};
  device::Allocation memory_{comm_stream_.gpu(), total * sizeof(float)};
  std::vector<Buffer> tensors_;
};

/// Whole numbers so small that even bfloat16 sums them exactly.
Floats small_numbers(int rank, int round) {
  Floats values(total);
  for (std::size_t i = 0; i < total; ++i) values[i] = static_cast<float>(fold(i, rank, round) % 8);
  return values;
}

Floats sum_of_small_numbers(int ranks, int first_round, int rounds, float factor) {
  Floats sums(total);
  for (int term = 0; term < ranks * rounds; ++term) {
    const Floats values = small_numbers(term % ranks, first_round + term / ranks);
    for (std::size_t i = 0; i < total; ++i) sums[i] += factor * values[i];
  }
  return sums;
}

Floats fractions(int rank, int round) {
  Floats values(total);
  for (std::size_t i = 0; i < total; ++i)
    values[i] = static_cast<float>(static_cast<std::int32_t>(fold(i, rank, round))) * 0x1p-31F;
  return values;
}

TEST_F(OnDevice, FusionSumsScalesAndCompresses) {
  for (const Reduction reduction :
       {Reduction(), Reduction().scaled(0.5, 8), Reduction().compressed(Compression::float16),
        Reduction().scaled(2, 0.25).compressed(Compression::bfloat16)}) {
    for (const bool overlap : {true, false}) {
      Fusion fusion(comm_, tensors_, reduction, buckets(overlap));
      for (int round = 0; round < 2; ++round) {
        produce(small_numbers(comm_.rank(), round));
        fusion.ready(static_cast<std::size_t>(comm_.rank() + round) % lengths.size());
        fusion.wait();
        const auto factor = static_cast<float>(reduction.prescale * reduction.postscale);
        ASSERT_TRUE(result() == sum_of_small_numbers(comm_.size(), round, 1, factor));
      }
    }
  }
}

TEST_F(OnDevice, ACompressedAverageDividesFirst) {
  Fusion fusion(comm_, tensors_, Reduction(Op::average).compressed(Compression::float16), buckets());
  produce(Floats(total, 60000));
  fusion.wait();
  for (const float mean : result()) ASSERT_NEAR(mean, 60000, 32.0 * comm_.size());
}

TEST_F(OnDevice, AWindowSumsItsPasses) {
  for (const Compression wire : {Compression::none, Compression::float16}) {
    Accumulator accumulator(comm_, tensors_,
                            {.passes = 3, .average = false, .compression = wire, .buckets = buckets()});
    for (int pass = 0; pass < 6; ++pass) {
      produce(small_numbers(comm_.rank(), pass));
      accumulator.begin_pass(2);
      accumulator.ready(1);
      ASSERT_EQ(accumulator.end_pass(), pass % 3 == 2 ? Window::update : Window::open);
      if (pass % 3 == 2) {
        ASSERT_TRUE(result() == sum_of_small_numbers(comm_.size(), pass - 2, 3, 2));
      }
    }
  }
}

TEST_F(OnDevice, ExactWindowsHaveTheHostsBits) {
  for (const double clip_norm : {0.0, 1.0}) {
    const AccumulatorOptions options{
        .passes = 2, .clip_norm = clip_norm, .exact = true, .buckets = buckets()};
    Floats host(total);
    std::vector<std::span<float>> spans;
    for (float* next = host.data(); const std::size_t length : lengths)
      spans.emplace_back(std::exchange(next, next + length), length);
    Accumulator on_host(comm_, spans, options);
    Accumulator on_device(comm_, tensors_, options);
    for (int pass = 0; pass < 2; ++pass) {
      std::ranges::copy(fractions(comm_.rank(), pass), host.begin());
      produce(host);
      for (Accumulator* accumulator : {&on_host, &on_device}) {
        // Rank 1 has no samples at all.
        accumulator->begin_pass(comm_.rank() == 1 ? 0 : 3 + pass);
        ASSERT_EQ(accumulator->end_pass(), pass == 1 ? Window::update : Window::open);
      }
    }
    EXPECT_NEAR(on_device.norm(), on_host.norm(), on_host.norm() * 1e-9);
    const Floats got = result();
    // The two norms are summed in different orders, so a clipped result may differ in its last place.
    for (std::size_t i = 0; i < total; ++i)
      ASSERT_NEAR(got[i], host[i], clip_norm * std::abs(host[i]) * 3e-7);
  }
}

TEST_F(OnDevice, OneBadValueSkipsOneWindow) {
  for (const bool exact : {false, true}) {
    Accumulator accumulator(comm_, tensors_, {.average = false, .exact = exact, .buckets = buckets()});
    for (const bool has_bad_value : {true, false}) {
      Floats values = small_numbers(comm_.rank(), 0);
      if (has_bad_value && comm_.rank() == comm_.size() - 1) values.back() = exact ? 1e9F : INFINITY;
      produce(values);
      accumulator.begin_pass();
      ASSERT_EQ(accumulator.end_pass(), has_bad_value ? Window::skipped : Window::update);
    }
    EXPECT_TRUE(result() == sum_of_small_numbers(comm_.size(), 0, 1, 1));
    EXPECT_EQ(accumulator.flush(), Window::finished);
  }
}

TEST_F(OnDevice, AResetGoesBackToTheSnapshot) {
  Options alone = detail::with_environment({});
  alone.device = comm_stream_.gpu().ordinal();
  ElasticGroup group(0, Store::in_memory(), {.communicator = alone, .commit_interval = 2});
  int on_host = 0;
  group.add_object("counter", on_host);
  for (const Buffer& tensor : tensors_) group.add("tensor", tensor);
  const auto ending = group.run([&](Communicator& comm) {
    while (group.generation() == 1) {
      produce(small_numbers(0, ++on_host));
      stream().wait();
      if (group.steps() == 3) comm.abort();
      comm.barrier();
      group.commit();
    }
  });
  EXPECT_EQ(ending, ElasticGroup::Ending::finished);
  EXPECT_EQ(on_host, 2);
  EXPECT_TRUE(result() == small_numbers(0, 2));
}

}  // namespace
}  // namespace lockstep
