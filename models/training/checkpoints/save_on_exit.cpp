#include "models/training/checkpoints/save_on_exit.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "lib/os/quiet_thread.hpp"

namespace lockstep {
namespace {

/// What the saving thread can be told.
constexpr char terminated = 't';
constexpr char ending = 'e';
constexpr char cancelled = 'd';

constexpr std::array caught_signals{SIGTERM, SIGABRT, SIGSEGV, SIGBUS};
std::array<struct sigaction, caught_signals.size()> previous_actions;

std::atomic<int> request_writer = -1;
std::atomic<int> saved_reader = -1;

bool tell_saver(char request) { return write(request_writer, &request, 1) == 1; }

void restore_actions() {
  for (std::size_t i = 0; i < caught_signals.size(); ++i) {
    sigaction(caught_signals[i], &previous_actions[i], nullptr);
  }
}

/// Safe in a signal handler. The wait is bounded, since this thread may hold a lock that the save needs.
void await_save() {
  if (!tell_saver(ending)) return;
  pollfd saved{saved_reader, POLLIN, 0};
  constexpr auto milliseconds = static_cast<int>(1000 * SaveOnExit::longest.count());
  while (poll(&saved, 1, milliseconds) < 0 && errno == EINTR) {
  }
}

void on_signal(int number, siginfo_t* origin, void* /*context*/) {
  const int cause = errno;
  if (number == SIGTERM) {
    tell_saver(terminated);
  } else {
    await_save();
    restore_actions();
    // A fault comes again by itself, with its address.
    if (origin->si_code <= 0) raise(number);
  }
  errno = cause;
}

}  // namespace

SaveOnExit::SaveOnExit(std::mutex& state_mutex, std::function<void()> save)
    : state_mutex_(state_mutex),
      save_(std::move(save)),
      thread_(start_quiet_thread([this] { await_request(); })) {
  request_writer = requests_.writer.get();
  saved_reader = saved_.reader.get();
  struct sigaction action {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  for (std::size_t i = 0; i < caught_signals.size(); ++i) {
    sigaction(caught_signals[i], &action, &previous_actions[i]);
  }
  std::atexit(await_save);
  std::at_quick_exit(await_save);
}

SaveOnExit::~SaveOnExit() {
  restore_actions();
  tell_saver(cancelled);
  request_writer = -1;
  thread_.join();
}

void SaveOnExit::now() {
  const std::scoped_lock lock(state_mutex_);
  save_once();
}

void SaveOnExit::save_once() {
  if (const auto save = std::exchange(save_, nullptr)) save();
}

void SaveOnExit::await_request() {
  char request = 0;
  if (read(requests_.reader.get(), &request, 1) != 1 || request == cancelled) return;
  const std::scoped_lock lock(state_mutex_);
  try {
    save_once();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lockstep: %s\n", error.what());
  }
  write_fully(saved_.writer.get(), "!");
  if (request != terminated) return;
  std::signal(SIGTERM, SIG_DFL);
  kill(getpid(), SIGTERM);
}

}  // namespace lockstep
