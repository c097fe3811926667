#include "launch/process/event_loop.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "launch/process/pause.hpp"

namespace lockstep::launch {
namespace {

/// How long Ctrl-Z waits for the forwarders of a pause to become ready.
constexpr Seconds time_to_prepare_pause{5};

std::atomic<int> wake_pipe = -1;
std::atomic<int> request = 0;
std::atomic<bool> wants_stop = false;
/// The first request to end since a HeldSignals was made: 0 for none, and -1 without such an object.
std::atomic<int> held = -1;

void hold(int number) {
  int none = 0;
  held.compare_exchange_strong(none, number);
}

void note_signal(int number) {
  const int saved = errno;
  if (number == SIGTSTP || number == SIGCONT) {
    // Slurm sends SIGTSTP and then SIGSTOP, so a request that is still open at SIGCONT has been met.
    wants_stop = number == SIGTSTP;
  } else if (number != SIGCHLD) {
    request = number;
    hold(number);
  }
  [[maybe_unused]] const ssize_t written = write(wake_pipe, "!", 1);  // A full pipe is readable already.
  errno = saved;
}

/// By SIGTSTP, which a shell reports as Ctrl-Z, and which does nothing where no shell could continue us.
void stop_unless_continued() {
  sigset_t stop;
  sigset_t mask;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTSTP);
  pthread_sigmask(SIG_BLOCK, &stop, &mask);
  struct sigaction action {};
  struct sigaction ours {};
  action.sa_handler = SIG_DFL;
  sigaction(SIGTSTP, &action, &ours);
  // From here on a SIGCONT discards it, and so does ignoring it.
  std::raise(SIGTSTP);
  if (!wants_stop.exchange(false)) std::signal(SIGTSTP, SIG_IGN);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  sigaction(SIGTSTP, &ours, nullptr);
}

}  // namespace

SignalHandlers::SignalHandlers(std::initializer_list<int> numbers, void (*handler)(int)) {
  for (const int number : numbers) {
    struct sigaction& previous = previous_[number];
    sigaction(number, nullptr, &previous);
    if (previous.sa_handler == SIG_IGN && (number == SIGHUP || number == SIGTSTP || number == SIGCONT))
      continue;
    struct sigaction action {};
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

SignalHandlers::~SignalHandlers() {
  for (const auto& [number, previous] : previous_) sigaction(number, &previous, nullptr);
}

EventLoop::EventLoop() {
  fcntl(pipe_.reader.get(), F_SETFL, O_NONBLOCK);
  fcntl(pipe_.writer.get(), F_SETFL, O_NONBLOCK);
  wake_pipe = pipe_.writer.get();
  request = 0;
  wants_stop = false;
  handlers_.emplace({SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGTSTP, SIGCONT}, note_signal);
  if (held > 0) note_signal(held);
}

EventLoop::~EventLoop() {
  // While no signal can cut it short.
  subreaper_.kill_all();
  handlers_.reset();
  if (wants_stop) stop_unless_continued();
}

Wakeup EventLoop::poll(std::vector<pollfd> descriptors, Seconds span) {
  descriptors.push_back({pipe_.reader.get(), POLLIN, 0});
  poll_for(descriptors, span);
  std::array<char, 256> bytes{};
  while (read(pipe_.reader.get(), bytes.data(), bytes.size()) > 0) {
  }
  if (wants_stop && !pause_due_) pause_due_.emplace(time_to_prepare_pause);
  if (wants_stop && pause_due_ && (PauseForwarder::are_all_ready() || pause_due_->passed())) {
    const Pause pause;
    stop_unless_continued();
  }
  if (!wants_stop) pause_due_.reset();

  Wakeup wakeup{request.exchange(0), reap_children()};
  for (const pollfd& entry : descriptors) {
    if (entry.revents != 0) wakeup.ready[entry.fd] = entry.revents;
  }
  return wakeup;
}

HeldSignals::HeldSignals() {
  held = 0;
  handlers_.emplace({SIGINT, SIGTERM, SIGHUP}, hold);
}

HeldSignals::~HeldSignals() { held = -1; }

bool HeldSignals::any() { return held > 0; }

}  // namespace lockstep::launch
