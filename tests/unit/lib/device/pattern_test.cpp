#include "lib/device/pattern.hpp"

#include "fixture.hpp"
#include "lib/device/grid/walk.hpp"

namespace lockstep::device {
namespace {

using Patterns = KernelTest;
constexpr std::array widths{DataType::uint8, DataType::uint16, DataType::uint32, DataType::uint64};

Bytes unrolled(const Bytes& period, std::size_t size, std::size_t count, std::size_t start) {
  Bytes all(count * size);
  for (std::size_t i = 0; i < count; ++i)
    std::memcpy(&all[i * size], &period[(start + i) % pattern_period * size], size);
  return all;
}

TEST_P(Patterns, AreWrittenAndRecognisedAtEveryAlignment) {
  Verifier verifier(stream());
  for (const DataType type : widths) {
    const std::size_t size = size_of(type);
    const Bytes period = random_bytes(pattern_period * size, size);
    const Pattern pattern(stream(), {period.data(), pattern_period, type});
    for (const std::size_t count : edge_counts(size)) {
      for (std::size_t offset = 0; offset < vector_bytes; offset += size) {
        const std::size_t start = fold(count, offset) >> 24;
        const Guarded data(stream(), Bytes(count * size), offset);
        pattern.write(stream(), data.data(), count, start);
        ASSERT_TRUE(data.read() == unrolled(period, size, count, start))
            << size << " " << count << " " << offset;
        verifier.compare(pattern, data.data(), count, start);
        ASSERT_EQ(verifier.collect().wrong, 0U);
      }
    }
  }
}

TEST_P(Patterns, WrongElementsAreCountedAndTheFirstLocated) {
  Verifier verifier(stream());
  for (const DataType type : widths) {
    const std::size_t size = size_of(type);
    const std::size_t count = edge_counts(size).back() + 1;
    const Bytes period = random_bytes(pattern_period * size, 1);
    const Pattern pattern(stream(), {period.data(), pattern_period, type});
    const Guarded sound(stream(), unrolled(period, size, count, 7), 0);
    // In the head, twice in one vector, in other tiles, and in the tail.
    const std::vector<std::size_t> all{0, 33, 34, count / 2, count - 40, count - 1};
    for (std::size_t skipped = 0; skipped < all.size(); ++skipped) {
      const auto planted = std::span(all).subspan(skipped);
      Bytes bytes = unrolled(period, size, count, 9);
      for (const std::size_t index : planted) bytes[index * size + index % size] ^= std::byte{0x10};
      const Guarded damaged(stream(), bytes, size);
      verifier.compare(pattern, sound.data(), count, 7);
      verifier.compare(pattern, sound.data(), 0, 0);
      verifier.compare(pattern, damaged.data(), count, 9);

      const Summary summary = verifier.collect();
      EXPECT_EQ(summary.wrong, planted.size());
      ASSERT_EQ(summary.first.size(), std::min<std::size_t>(planted.size(), Mismatches::kept));
      for (std::size_t i = 0; const WrongElement& wrong : summary.first) {
        EXPECT_EQ(wrong.comparison, 2U);
        ASSERT_EQ(wrong.index, planted[i++]);
        EXPECT_EQ(std::memcmp(&wrong.bits, &bytes[wrong.index * size], size), 0);
      }
    }
  }
}

TEST_P(Patterns, PositionsPassThirtyTwoBits) {
  if (GetParam() == "cpu") GTEST_SKIP() << "it is sized for a GPU";
  constexpr std::size_t count = (std::size_t{1} << 32) + 5000;
  if (stream().gpu().properties().free_bytes < count + (count >> 3)) GTEST_SKIP() << "it needs 4.5 GiB";
  const Bytes period = random_bytes(pattern_period, 1);
  const Pattern pattern(stream(), period);
  const Allocation memory(stream().gpu(), count + 1);
  pattern.write(stream(), memory.data() + 1, count, 0);
  Bytes last(3000);
  stream().transfer(last.data(), memory.data() + 1 + count - last.size(), last.size());
  EXPECT_TRUE(last == unrolled(period, 1, last.size(), count - last.size()));

  last[0] ^= std::byte{1};
  stream().transfer(memory.data() + 1 + count - last.size(), last.data(), 1);
  Verifier verifier(stream());
  verifier.compare(pattern, memory.data() + 1, count, 0);
  const Summary summary = verifier.collect();
  ASSERT_EQ(summary.wrong, 1U);
  EXPECT_EQ(summary.first[0].index, count - last.size());
}

RUN_ON_CPU_AND_GPU(Patterns);

struct LastVisit {
  template <unsigned lanes>
  void at(const Piece&, std::uint64_t index) {
    (lanes == 1 ? element : vector) = index;
  }
  std::uint64_t element = 0;
  std::uint64_t vector = 0;
};

TEST(Walk, ReachesTheEndOfAPieceOfMoreThanThirtyTwoBits) {
  constexpr std::uint64_t count = (std::uint64_t{1} << 36) + 1;
  constexpr std::uint64_t tiles = count / vector_bytes / tile_vectors + 1;
  const Work work{.blocks = 1 << 16, .piece_count = 1, .pieces = {{nullptr, nullptr, count, tiles}}};
  LastVisit visit;
  walk<std::uint8_t, std::uint8_t>(work, {0, 0}, visit);
  EXPECT_EQ(visit.element, count - 1);
  walk<std::uint8_t, std::uint8_t>(work, {work.blocks - 1, block_threads - 1}, visit);
  EXPECT_EQ(visit.vector, count - 1 - vector_bytes);
}

TEST(Stream, GivesUpOnWorkThatNeverEnds) {
  ImmediateRuntime runtime;
  runtime.stuck = true;
  try {
    Stream(Gpu(0, runtime), Seconds(0.01)).wait();
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::timeout);
  }
}

}  // namespace
}  // namespace lockstep::device
