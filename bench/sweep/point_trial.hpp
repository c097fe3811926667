#pragma once

#include "bench/sweep/pattern.hpp"
#include "bench/sweep/sweep.hpp"
#include "lib/aligned_memory.hpp"

namespace lockstep::bench {

/// The input and output memory of a whole sweep, with every page touched. Collective if it is shared.
class Arena {
 public:
  Arena(Communicator& comm, std::span<const Point> points, const Mode& mode);

  [[nodiscard]] std::byte* inputs() const { return start_; }
  [[nodiscard]] std::byte* outputs() const { return start_ + half_; }

 private:
  std::size_t half_ = 0;
  AlignedMemory private_;
  SharedBuffer<std::byte> shared_;
  std::byte* start_ = nullptr;
};

/// The calls of one point. Calls that run with no verification between them each have a slot of their own
/// in the arena, unless the mode reuses buffers. Every write moves the values on, so a stale result is wrong.
class PointTrial : public Trial {
 public:
  PointTrial(Communicator& comm, const Point& point, const Mode& mode, const Arena& arena);

  [[nodiscard]] std::int64_t largest_batch() const override;
  [[nodiscard]] std::int64_t calls_per_iteration() const override { return mode_.group; }
  void begin_timing() override { written_ = false; }
  void prepare(std::int64_t iterations) override;
  void run(std::int64_t iterations) override;
  WrongValues verify(std::int64_t iterations) override;

 private:
  /// A buffer that this rank does not use is empty.
  struct Slot {
    Buffer in;
    Buffer out;
    std::size_t phase = 0;
  };

  [[nodiscard]] Slot make_slot(const Arena& arena, std::size_t index) const;
  [[nodiscard]] std::span<Slot> slots_for(std::int64_t iterations);
  /// Where in the cycle a rank's input begins.
  [[nodiscard]] std::size_t start_of(const Slot& slot, std::size_t rank) const;
  [[nodiscard]] std::size_t source_of(std::size_t output_block) const;
  template <class Result>
  Result call(Operations<Result>& operations, const Slot& slot) const;

  Communicator& comm_;
  Point point_;
  Mode mode_;
  int rank_;
  Blocks blocks_;
  Cycle input_;
  Cycle result_;
  /// The same for every rank, for the collectives that take counts.
  std::vector<std::size_t> counts_;
  std::vector<Slot> slots_;
  std::vector<Request> requests_;
  bool written_ = false;
};

}  // namespace lockstep::bench
