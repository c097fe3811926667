// A worker's side of the reset benchmark: what it is told, and the log that ResetTiming reads.
#pragma once

#include <fcntl.h>

#include <csignal>

#include <lockstep/communicator.hpp>

#include "bench/reset/reset_timing.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::bench {

inline std::int64_t reset_setting(const char* name) {
  const auto value = to_integer(environment_variable(name).value_or(""));
  if (!value || *value < 0) refuse("{} must be a whole number; `lockstep bench reset` sets it", name);
  return *value;
}

/// Collective. The job's one step.
inline int count_ranks(Communicator& comm) {
  std::int32_t ranks = 1;
  comm.all_reduce(Buffer(&ranks, 1));
  return ranks;
}

inline std::int64_t nanoseconds_of(Clock::time_point time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

inline JsonObject survivor_entry(int ranks, Clock::time_point noticed, Clock::time_point formed,
                                 Clock::time_point synced, Clock::time_point resumed) {
  JsonObject entry;
  entry.set("ranks", ranks).set("noticed", nanoseconds_of(noticed)).set("formed", nanoseconds_of(formed));
  return entry.set("synced", nanoseconds_of(synced)).set("resumed", nanoseconds_of(resumed));
}

struct ResetLog {
  ResetLog() {
    if (!file) fail_system("open the log of resets");
  }

  void write(const JsonObject& entry) const {
    if (!write_fully(file.get(), entry.json() + '\n')) fail_system("write the log of resets");
  }

  /// For the victim, after its last step.
  void die() const {
    write(JsonObject().set("killed", nanoseconds_of(Clock::now())));
    raise(SIGKILL);
  }

  std::int64_t victim = reset_setting(reset_victim_variable);
  std::int64_t last_step = reset_setting(reset_step_variable);
  Descriptor file{
      open(environment_variable(reset_log_variable).value_or("").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)};
};

}  // namespace lockstep::bench
