// Asking a user's program which hosts an elastic job may use now.
#pragma once

#include "launch/job.hpp"
#include "launch/process/event_loop.hpp"
#include "launch/process/line_pipe.hpp"
#include "launch/process/process.hpp"

namespace lockstep::launch {

/// Runs the program again and again, one at a time, and never blocks.
class Discovery {
 public:
  /// `warn` gets a sentence when the program starts to fail, or fails in another way.
  Discovery(const Job& job, std::function<void(const std::string&)> warn);
  Discovery(const Discovery&) = delete;
  Discovery& operator=(const Discovery&) = delete;

  void add_descriptors(std::vector<pollfd>& descriptors) const;
  /// The hosts, each time that the program has named some and exited with 0.
  std::optional<std::vector<HostSlots>> handle_events(const Wakeup& wakeup);

 private:
  void ask();
  [[nodiscard]] std::vector<HostSlots> answer(const std::optional<int>& status) const;

  const Elasticity& rules_;
  Seconds timeout_;
  std::function<void(const std::string&)> warn_;
  std::string last_warning_;

  /// When to ask next, or to give up on the answer.
  Deadline deadline_{Seconds(0)};
  std::optional<LinePipe> output_;
  std::optional<LinePipe> errors_;
  std::optional<Process> process_;
  std::string printed_;
  std::string last_error_;
};

/// Before the job starts: asks until there are slots for its minimum, for as long as it would wait for that.
/// Sets the job's hosts and ranks, or returns why it cannot start.
std::optional<Outcome> discover_first_hosts(Job& job);

}  // namespace lockstep::launch
