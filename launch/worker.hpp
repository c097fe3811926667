// A rank's own path to its launcher, which never goes through the library under test.
#pragma once

#include <memory>
#include <string_view>

#include "collectives/engines/plugin/facts.hpp"
#include "lib/deadline.hpp"
#include "lib/results/record.hpp"

namespace lockstep {

/// Hands an encoded reply to Job::on_reply. Workers call reply(), in task.hpp.
void send_reply(std::string encoded);
/// For send_facts_to(). They end in the `group` records.
void send_group_facts(const GroupFacts& facts);

/// Under an agent, adds a record to its spool's records.jsonl, which is what remains if the launcher is lost.
void spool_record(const Record& record);

/// Where this rank must write a file that belongs at `path`, under Job::gather, on the launcher's host.
/// A file named *.jsonl may grow. Any other must appear whole, as replace_file() makes it.
std::string spooled(const std::string& path);

/// For a Watchdog: a little longer than the job's timeout, so that the library's own error comes first.
Seconds watchdog_timeout();

/// For a worker that has done its work. On a plug-in it sets a Watchdog for the rest of the process, since
/// the library may wait for the other ranks at exit.
void watch_exit();

/// Ends a rank that is stuck in a call that cannot be interrupted, after telling the launcher where.
/// One thread at a time may use it. The timeout starts at once.
class Watchdog {
 public:
  explicit Watchdog(Seconds timeout);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// Says where this rank now stands, and starts the timeout again. Makes no system call, and the launcher
  /// learns the text even if the rank then crashes. Cut after 255 bytes.
  void set_position(std::string_view position);
  /// Stops the timeout until the next set_position(), for long work that waits on nobody.
  void disarm();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep
