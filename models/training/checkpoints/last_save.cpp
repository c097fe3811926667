#include "models/training/checkpoints/last_save.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdio>

#include "lib/os/quiet_thread.hpp"

namespace lockstep {
namespace {

std::atomic<int> signal_writer = -1;

void pass_on_signal(int /*number*/) {
  const int cause = errno;
  [[maybe_unused]] const ssize_t written = write(signal_writer, "!", 1);
  errno = cause;
}

}  // namespace

LastSave::LastSave(std::mutex& state_mutex, std::function<void()> save)
    : state_mutex_(state_mutex),
      save_(std::move(save)),
      thread_(start_quiet_thread([this] { await_signal(); })) {
  signal_writer = signals_.writer.get();
  struct sigaction action {};
  action.sa_handler = pass_on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, &previous_);
}

LastSave::~LastSave() {
  sigaction(SIGTERM, &previous_, nullptr);
  signal_writer = -1;
  write_fully(signals_.writer.get(), ".");
  thread_.join();
}

void LastSave::now() {
  const std::scoped_lock lock(state_mutex_);
  save_once();
}

void LastSave::save_once() {
  if (const auto save = std::exchange(save_, nullptr)) save();
}

void LastSave::await_signal() {
  char news = 0;
  if (read(signals_.reader.get(), &news, 1) != 1 || news != '!') return;
  const std::scoped_lock lock(state_mutex_);
  try {
    save_once();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lockstep: %s\n", error.what());
  }
  std::signal(SIGTERM, SIG_DFL);
  kill(getpid(), SIGTERM);
}

}  // namespace lockstep
