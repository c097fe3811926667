// What the library may do with the built-in stores, beyond the public interface.
#pragma once

#include <lockstep/store.hpp>

#include "lib/deadline.hpp"

namespace lockstep {

/// A store whose connections can be ended before the process exits.
class ClosableStore : public Store {
 public:
  /// For a process that is about to exit. A client hangs up, and a server waits until its clients have.
  virtual void close(const Deadline& deadline) noexcept = 0;
};

// An address is "host:port", or "@name" for one that only this user reaches, and only on this host.

std::shared_ptr<ClosableStore> serve_store(const std::string& address, const std::string& token);
/// One attempt, of at most `wait_limit`. Null if no store with this token answers, and then `reason` says
/// why.
std::shared_ptr<ClosableStore> try_store(const std::string& address, const std::string& token,
                                         Seconds timeout, Seconds wait_limit, std::string& reason);

}  // namespace lockstep
