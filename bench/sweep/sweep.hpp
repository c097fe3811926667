// What a size sweep covers, and how its calls are made.
#pragma once

#include "bench/sweep/point.hpp"
#include "collectives/methods/methods.hpp"

namespace lockstep::bench {

/// Sizes in bytes, from `first` up to `last`.
struct SizeRange {
  /// Refuses a range that runs backwards, never advances, or holds more than `most_points`.
  [[nodiscard]] std::vector<std::uint64_t> sizes() const;

  std::uint64_t first = 8;
  std::uint64_t last = 64 << 20;
  /// Each size is the one before times `factor`; or, where that is 1, plus `step`.
  double factor = 2;
  std::uint64_t step = 0;
};

/// Where the buffers lie. By default, on the GPU of a method that has one.
enum class BufferPlace : std::uint8_t { by_method, host, device };

/// How the calls are made. Figures taken in different modes do not compare.
struct Mode {
  [[nodiscard]] std::string_view pacing() const;
  [[nodiscard]] std::string_view buffers() const { return fresh ? "fresh" : "reused"; }
  [[nodiscard]] std::string_view memory() const;
  [[nodiscard]] Mode placed(bool on_device) const;
  /// Refuses what that method cannot do.
  void require_possible(std::string_view method, const Availability& library) const;
  [[nodiscard]] std::int64_t untimed_checks() const { return checks > 1 ? checks - 1 : 0; }

  /// Otherwise a barrier comes before each call.
  bool back_to_back = false;
  /// Each call's input is written before it and its output read after it, as in training.
  bool fresh = true;
  /// The buffers come from Communicator::allocate; or on the device, are registered.
  bool shared = false;
  /// Registered buffers are a window, which lies alike on every rank.
  bool symmetric = false;
  /// Calls in flight together, in each iteration.
  std::int64_t group = 1;
  /// Elements between a cache line's start and the buffers'.
  std::size_t misalignment = 0;
  /// Zero verifies nothing. One verifies every call; more adds untimed calls to that.
  std::int64_t checks = 1;
  BufferPlace place = BufferPlace::by_method;
  /// Calls on a stream are waited for one by one, also where they come back to back.
  bool waits = false;
  /// Above zero, each batch of calls is captured in a CUDA graph, which is launched this many times.
  std::int64_t graph_launches = 0;
};

inline constexpr std::size_t most_points = 10'000;

/// One collective over a range of sizes, types, ops and roots.
struct Sweep {
  /// In the order of nccl-tests: types, then ops, then roots, then sizes. Each size is rounded down to
  /// whole elements for each rank, so several may give one point, and some an empty one.
  [[nodiscard]] std::vector<Point> rows(int ranks) const;
  /// The rows without those repeats and empty ones.
  [[nodiscard]] std::vector<Point> points(int ranks) const;
  /// Refuses what cannot run with these ranks, of which `local_ranks` share this machine's memory.
  void validate(int ranks, int local_ranks) const;
  /// Refuses a range whose sizes are all too small for these ranks.
  void require_points(int ranks) const;

  Collective collective = Collective::all_reduce;
  std::vector<DataType> types{DataType::float32};
  /// Those that do not apply to a type are left out for it.
  std::vector<Op> ops{Op::sum};
  /// Negative for each rank in turn.
  int root = 0;
  bool in_place = false;
  SizeRange range;
  Mode mode;
};

}  // namespace lockstep::bench
