// Runs cases on one rank.
#pragma once

#include <deque>
#include <optional>

#include "collectives/communicator/access.hpp"
#include "launch/worker.hpp"
#include "lib/aligned_memory.hpp"
#include "suites/conformance/worker/mirror.hpp"
#include "suites/conformance/worker/trial.hpp"

namespace lockstep::conformance {

class Examiner {
 public:
  /// Joins the job. `board` is the checker's own store, which the engine has no part in.
  Examiner(bool ours, Seconds timeout, Store& board, detail::Access::Wrapper wrapper);

  [[nodiscard]] const Engine& engine() const { return detail::Access::engine(comm_); }
  [[nodiscard]] Watchdog& watchdog() { return watchdog_; }

  /// All ranks run the same cases in the same order. Throws the engine's errors.
  Testimony run(const Case& c, const std::string& text);
  void shut_down();
  /// Why no case can take the route; empty if they can. It involves no other rank.
  std::string open_route(Route route);

 private:
  Communicator start_up();
  Communicator join();
  std::byte* memory_for(const Case& c);
  /// Nothing if the engine has no such name for the type.
  [[nodiscard]] std::optional<std::uint8_t> type_name_of(const Case& c) const;
  [[nodiscard]] Call call_of(const Case& c, const Trial& trial) const;
  /// Before its calls, and after them.
  void send_buffers(const Case& c);
  void fetch_buffers(const Case& c);
  void set_position(int call);

  void run_in_turn(const Case& c, Testimony& testimony);
  void run_at_once(const Case& c, Testimony& testimony);
  void call_at_once(const Case& c, const std::deque<Trial>& trials, Testimony& testimony);
  void enqueue_at_once(const Case& c, const std::deque<Trial>& trials);
  void run_mismatched(const Case& c, Testimony& testimony);
  void make_call(const Case& c, const Trial& trial, int call, Testimony& testimony);
  void inspect(const Case& c, Trial& trial, int call, Testimony& testimony);
  void compare_with_first_rank(const Case& c, const Trial& trial, int call, Testimony& testimony);
  void compare_with_first_call(const Case& c, const Trial& trial, int call, Testimony& testimony);

  bool ours_;
  Seconds timeout_;
  Store& board_;
  detail::Access::Wrapper wrapper_;
  /// Before the communicator, which waits for its calls when it is destroyed.
  AlignedMemory private_;
  Communicator comm_;
  SharedBuffer<std::byte> shared_;
  std::optional<Mirror> mirror_;
  Watchdog watchdog_;

  std::string position_;
  std::uint8_t type_name_ = 0;
  std::vector<std::byte> first_output_;
  std::uint64_t comparisons_ = 0;
};

}  // namespace lockstep::conformance
