// A rank's own path to its launcher, which never goes through the library under test.
#pragma once

#include <memory>
#include <string_view>

#include "lib/deadline.hpp"
#include "lib/results/record.hpp"

namespace lockstep {

/// Hands a record to Job::on_record. Once it returns, the record survives this process. From any thread.
void report(const Record& record);

/// Ends a rank that is stuck in a call that cannot be interrupted, after telling the launcher where.
class Watchdog {
 public:
  explicit Watchdog(Seconds timeout);
  ~Watchdog();

  /// Says where this rank now stands, and starts the timeout again. Makes no system call, and the launcher
  /// learns the text even if the rank then crashes. Cut after 255 bytes.
  void stand(std::string_view position);
  /// Stops the timeout until the next stand(), for long work that waits on nobody.
  void rest();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep
