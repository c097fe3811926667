// One launch of the reset benchmark: a rank kills itself between two steps, and the others say when they were
// back. Our workers and the peers' programs are told the same things, and write the same log.
#pragma once

#include <optional>

#include "bench/timing/comparison.hpp"

namespace lockstep::bench {

inline constexpr const char* reset_ranks_variable = "LOCKSTEP_RESET_RANKS";
inline constexpr const char* reset_victim_variable = "LOCKSTEP_RESET_VICTIM";
inline constexpr const char* reset_step_variable = "LOCKSTEP_RESET_STEP";
inline constexpr const char* reset_bytes_variable = "LOCKSTEP_RESET_BYTES";
inline constexpr const char* reset_log_variable = "LOCKSTEP_RESET_LOG";

/// What the state is filled with.
inline constexpr char intact_byte = 1;

/// The times of one recovery. Each part lasts until the last rank has ended it.
struct ResetTiming {
  /// Refuses a log that does not show every rank of the new group back at work after a kill.
  static ResetTiming from_log(std::string_view log, int ranks_before);
  [[nodiscard]] Record record() const;

  int ranks_before = 0;
  int ranks_after = 0;
  /// From SIGKILL to the end of the next allreduce.
  double recovery_ms = 0;
  // A peer may not know these.
  std::optional<double> detect_ms;
  std::optional<double> reform_ms;
  std::optional<double> transfer_ms;
  std::optional<std::int64_t> repeated_steps;
};

/// What each rank of a method runs. The rest comes in the variables above, as it does for a peer.
struct ResetTask {
  static constexpr std::string_view name = "reset";
  bool on_device = false;
};
void reset_worker(const ResetTask& task);

/// In its place, for both jobs of a method that cannot re-form.
struct RestartTask {
  static constexpr std::string_view name = "restart";
  /// The file that holds the state.
  std::string checkpoint;
  /// Only for the second job, which has the survivors' ranks.
  std::optional<Clock::time_point> first_job_ended;
};

void restart_worker(const RestartTask& task);

}  // namespace lockstep::bench
