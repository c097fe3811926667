#pragma once

#include <csignal>
#include <functional>
#include <mutex>
#include <thread>

#include "lib/os/descriptor.hpp"

namespace lockstep {

/// Saves once, when a rank of a job that is not elastic must end. While it lives, SIGTERM does that before
/// it ends the process. It uses a thread, since the rank may be stuck in a vendor's call. One at a time.
class LastSave {
 public:
  /// `save` runs with `state_mutex` held.
  LastSave(std::mutex& state_mutex, std::function<void()> save);
  LastSave(const LastSave&) = delete;
  LastSave& operator=(const LastSave&) = delete;
  ~LastSave();

  void now();

 private:
  void await_signal();
  void save_once();

  std::mutex& state_mutex_;
  std::function<void()> save_;
  Pipe signals_ = Pipe::open();
  struct sigaction previous_ {};
  std::thread thread_;
};

}  // namespace lockstep
