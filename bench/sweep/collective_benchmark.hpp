#pragma once

#include <map>

#include "bench/sweep/device_patterns.hpp"
#include "bench/sweep/sweep.hpp"
#include "collectives/communicator/any_collective.hpp"
#include "collectives/engines/call.hpp"
#include "collectives/training/comm_stream.hpp"
#include "lib/aligned_memory.hpp"

namespace lockstep::bench {

/// Before a sweep's communicator is made. A non-blocking NCCL starts a thread for each call, which nccl-tests
/// does not pay for; here the watchdog bounds the calls instead. The user's own NCCL_COMM_BLOCKING stays.
void prefer_blocking_nccl();

/// The input and output memory of a whole sweep, with every page touched. Collective if it is shared.
class SweepMemory {
 public:
  SweepMemory(Communicator& comm, std::span<const Point> points, const Mode& asked);

  [[nodiscard]] std::byte* inputs() const { return start_; }
  [[nodiscard]] std::byte* outputs() const { return start_ + half_; }
  /// Null if it is in host memory.
  [[nodiscard]] const CommStream* comm_stream() const { return comm_stream_ ? &*comm_stream_ : nullptr; }

 private:
  std::size_t half_ = 0;
  AlignedMemory private_;
  SharedBuffer<std::byte> shared_;
  std::optional<CommStream> comm_stream_;
  device::Allocation on_device_;
  std::shared_ptr<std::byte> registered_;
  std::byte* start_ = nullptr;
};

/// How the *_perf programs vary the calls of a point.
struct CallVariant {
  /// A power of two, by which a sum of floats multiplies each input.
  int prescale = 1;
  /// Reaches the collective's result by other calls. Not for groups.
  std::function<void(Operations<void>&, const CallArguments&)> stand_in;
  /// Called within the timer, once an iteration's calls have returned or a graph has been launched.
  std::function<void()> on_issued;
};

/// The calls of one point. Calls that run with no verification between them each have buffers of their own,
/// unless the mode reuses them. Every write moves the values on, so a stale result is wrong.
class CollectiveBenchmark : public Benchmark {
 public:
  CollectiveBenchmark(Communicator& comm, const Point& point, const Mode& mode, const SweepMemory& memory,
                      CallVariant variant = {});

  [[nodiscard]] std::int64_t largest_batch() const override;
  [[nodiscard]] std::int64_t calls_per_iteration() const override {
    return mode_.group * std::max<std::int64_t>(mode_.graph_launches, 1);
  }
  [[nodiscard]] bool on_device() const override { return comm_stream_ != nullptr; }
  void begin_timing() override { written_ = false; }
  void prepare(std::int64_t iterations) override;
  void run(std::int64_t iterations) override;
  WrongValues verify(std::int64_t iterations) override;

 private:
  /// One call's arguments, and how far its values have moved on. A buffer that this rank does not use is
  /// empty.
  struct CallBuffers : CallArguments {
    std::size_t phase = 0;
  };

  [[nodiscard]] CallBuffers make_buffers(const SweepMemory& memory, std::size_t index) const;
  [[nodiscard]] std::span<CallBuffers> buffers_for(std::int64_t iterations);
  /// Where in the pattern a rank's input begins.
  [[nodiscard]] std::size_t start_of(const CallBuffers& buffers, std::size_t rank) const;
  [[nodiscard]] std::size_t source_of(const CallBuffers& buffers, std::size_t output_block) const;
  void prepare_vendor_calls();
  void write_inputs(std::int64_t iterations);

  void call(Operations<void>& calls, const CallArguments& arguments) const;
  void run_iteration(std::size_t first);
  void enqueue(std::int64_t iterations);
  void capture(std::int64_t iterations);
  void run_on_stream(std::int64_t iterations);

  Communicator& comm_;
  const CommStream* comm_stream_;
  Point point_;
  Mode mode_;
  CallVariant variant_;
  int rank_;
  const CollectiveTraits& traits_;
  ValuePattern input_;
  ValuePattern result_;
  /// The same for every rank, for the collectives that take counts.
  std::vector<std::size_t> counts_;
  std::vector<CallBuffers> buffers_;
  /// For each set of buffers, once a vendor's library has made the call through the public interface.
  std::vector<Call> vendor_calls_;
  bool has_called_ = false;
  std::vector<Request> requests_;
  bool written_ = false;
  std::optional<DevicePatterns> device_patterns_;
  /// For each length of batch.
  std::map<std::int64_t, device::Graph> graphs_;
};

}  // namespace lockstep::bench
