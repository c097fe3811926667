// Each kernel test runs twice: its source on the CPU, and the CUDA module on a GPU where there is one.
#pragma once

#include <gtest/gtest.h>

#include <cstring>

#include <lockstep/error.hpp>

#include "lib/device/kernels.hpp"
#include "lib/hash.hpp"
#include "tests/gpu/cpu_grid.hpp"

namespace lockstep::device {

using Bytes = std::vector<std::byte>;

/// Host memory, and work that is done at once.
class ImmediateRuntime final : public Runtime {
 public:
  Failure allocate(void** memory, std::size_t bytes) override {
    *memory = ::operator new (bytes, std::align_val_t{256});
    return nullptr;
  }
  void release(void* memory) override { ::operator delete (memory, std::align_val_t{256}); }
  Failure copy(void* out, const void* in, std::size_t bytes, void*) override {
    std::memcpy(out, in, bytes);
    return nullptr;
  }
  Failure zero(void* out, std::size_t bytes, void*) override {
    std::memset(out, 0, bytes);
    return nullptr;
  }
  /// So few blocks that each must take several tiles.
  Failure launch(const Work& work, void*) override {
    Work narrow = work;
    narrow.blocks = std::min(work.blocks, 2U);
    return run_on_cpu(narrow);
  }
  Failure query(void*, bool* idle) override {
    *idle = !stuck;
    return nullptr;
  }
  Failure make_current(int) override { return nullptr; }
  Failure create_stream(void**) override { return nullptr; }
  void destroy_stream(void*) override {}

  Failure count_devices(int*) override { return unused; }
  Failure describe(Properties*) override { return unused; }
  Failure follow(void*, void*) override { return unused; }
  Failure record(void**, void*) override { return unused; }
  Failure time_between(void*, void*, float*) override { return unused; }
  void destroy_event(void*) override {}
  Failure begin_capture(void*) override { return unused; }
  Failure end_capture(void*, void**) override { return unused; }
  Failure replay(void*, void*) override { return unused; }
  void destroy_graph(void*) override {}

  bool stuck = false;

 private:
  static constexpr Failure unused = "the tests' runtime has no such call";
};

/// Device memory that begins `offset` bytes past a boundary, between guards.
class Guarded {
 public:
  Guarded(const Stream& stream, const Bytes& contents, std::size_t offset)
      : stream_(stream), before_(guard + offset), memory_(stream.gpu(), before_ + contents.size() + guard) {
    Bytes all(memory_.size(), filler);
    std::copy(contents.begin(), contents.end(), &all[before_]);
    stream.transfer(memory_.data(), all.data(), all.size());
  }

  [[nodiscard]] std::byte* data() const { return memory_.data() + before_; }

  /// Fails the test if a guard has changed.
  [[nodiscard]] Bytes read() const {
    Bytes all(memory_.size());
    stream_.transfer(all.data(), memory_.data(), all.size());
    const auto first = all.begin() + static_cast<std::ptrdiff_t>(before_);
    EXPECT_TRUE(Bytes(all.begin(), first) == Bytes(before_, filler)) << "it wrote before the start";
    EXPECT_TRUE(Bytes(all.end() - guard, all.end()) == Bytes(guard, filler)) << "it wrote past the end";
    return {first, all.end() - guard};
  }

 private:
  static constexpr std::size_t guard = 64;
  static constexpr std::byte filler{0xa5};
  Stream stream_;
  std::size_t before_;
  Allocation memory_;
};

inline Bytes random_bytes(std::size_t count, std::uint64_t seed) {
  Bytes bytes(count);
  for (std::size_t at = 0; at < count; at += 8) {
    const std::uint64_t bits = fold(seed, at);
    std::memcpy(&bytes[at], &bits, std::min<std::size_t>(8, count - at));
  }
  return bytes;
}

template <class T>
Bytes bytes_of(const std::vector<T>& values) {
  const auto view = std::as_bytes(std::span(values));
  return {view.begin(), view.end()};
}

/// Around a vector, a block and a tile, and then several tiles.
inline std::vector<std::size_t> edge_counts(std::size_t element_size) {
  const std::size_t lanes = vector_bytes / element_size;
  const std::size_t tile = tile_vectors * lanes;
  return {0,        1,    lanes - 1,    lanes,       2 * lanes + 1, block_threads * lanes + 1,
          tile - 1, tile, tile + lanes, 3 * tile + 5};
}

/// Gives a test a stream, on the CPU or on the first GPU.
class KernelTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      stream_.emplace(GetParam() == "cpu" ? Gpu(0, immediate_) : Gpu(0), Seconds(60));
    } catch (const Error& error) {
      if (GetParam() == "cpu" || error.code() != ErrorCode::unsupported) throw;
      GTEST_SKIP() << error.what();
    }
  }

  [[nodiscard]] const Stream& stream() const { return *stream_; }

 private:
  ImmediateRuntime immediate_;
  std::optional<Stream> stream_;
};

#define RUN_ON_CPU_AND_GPU(suite)                                    \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::Values("cpu", "gpu"), \
                           [](const auto& one) { return one.param; })

}  // namespace lockstep::device
