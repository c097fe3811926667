#pragma once

#include <deque>
#include <optional>

#include "collectives/communicator/access.hpp"
#include "launch/worker.hpp"
#include "lib/aligned_memory.hpp"
#include "suites/conformance/worker/device_buffers.hpp"
#include "suites/conformance/worker/guarded_buffers.hpp"

namespace lockstep::conformance {

/// Start-up gets at least this long, however short the timeout for a call.
inline constexpr Seconds start_up_timeout{30};

/// Runs cases on one rank: it makes their calls in the pacing and by the route that they name.
class CaseRunner {
 public:
  /// Joins the job. The store is the checker's own, which the engine has no part in.
  CaseRunner(bool ours, Seconds timeout, Store& store, detail::Access::Wrapper wrapper);

  [[nodiscard]] const Engine& engine() const { return detail::Access::engine(comm_); }
  [[nodiscard]] Watchdog& watchdog() { return watchdog_; }

  /// All ranks run the same cases in the same order. Throws the engine's errors.
  RankResult run(const Case& c, const std::string& text);
  void shut_down();
  /// Why no case can take the route; empty if they can. It involves no other rank.
  std::string open_route(Route route);

 private:
  Communicator start_up();
  Communicator join();
  std::byte* memory_for(const Case& c);
  /// Nothing if the engine has no such name for the type.
  [[nodiscard]] std::optional<std::uint8_t> type_name_of(const Case& c) const;
  [[nodiscard]] Call call_of(const Case& c, const GuardedBuffers& buffers) const;
  /// Before its calls, and after them.
  void send_buffers(const Case& c);
  void fetch_buffers(const Case& c);
  void set_position(int call);

  void run_one_by_one(const Case& c, RankResult& result);
  void run_at_once(const Case& c, RankResult& result);
  void call_at_once(const Case& c, const std::deque<GuardedBuffers>& all_buffers, RankResult& result);
  void enqueue_at_once(const Case& c, const std::deque<GuardedBuffers>& all_buffers);
  void run_mismatched(const Case& c, RankResult& result);
  void make_call(const Case& c, const GuardedBuffers& buffers, int call, RankResult& result);
  void inspect(const Case& c, GuardedBuffers& buffers, int call, RankResult& result);
  void compare_with_first_rank(const Case& c, const GuardedBuffers& buffers, int call, RankResult& result);
  void compare_with_first_call(const Case& c, const GuardedBuffers& buffers, int call, RankResult& result);

  bool ours_;
  Seconds timeout_;
  Store& store_;
  detail::Access::Wrapper wrapper_;
  /// Before the communicator, which waits for its calls when it is destroyed.
  AlignedMemory private_;
  Communicator comm_;
  SharedBuffer<std::byte> shared_;
  std::optional<DeviceBuffers> device_;
  Watchdog watchdog_;

  std::string position_;
  std::uint8_t type_name_ = 0;
  std::vector<std::byte> first_output_;
  std::uint64_t comparisons_ = 0;
};

}  // namespace lockstep::conformance
