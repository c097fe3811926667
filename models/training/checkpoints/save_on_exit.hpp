#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "lib/os/descriptor.hpp"

namespace lockstep {

/// Saves once, when a rank of a job that is not elastic must end. While it lives, the save comes before
/// the process ends of SIGTERM, a crash, exit() or a Watchdog: a vendor's library may abort when a peer dies.
/// It uses a thread, since the rank may be stuck in a vendor's call. One at a time.
class SaveOnExit {
 public:
  /// How long the process's end waits for the save.
  static constexpr Seconds longest{60};

  /// `save` runs with `state_mutex` held.
  SaveOnExit(std::mutex& state_mutex, std::function<void()> save);
  SaveOnExit(const SaveOnExit&) = delete;
  SaveOnExit& operator=(const SaveOnExit&) = delete;
  ~SaveOnExit();

  void now();

 private:
  void await_request();
  void save_once();

  std::mutex& state_mutex_;
  std::function<void()> save_;
  Pipe requests_ = Pipe::open();
  Pipe saved_ = Pipe::open();
  std::thread thread_;
};

}  // namespace lockstep
