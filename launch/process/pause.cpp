#include "launch/process/pause.hpp"

#include <unistd.h>

#include <atomic>
#include <map>
#include <set>
#include <utility>

#include "launch/process/children.hpp"

namespace lockstep::launch {
namespace {

std::vector<const PauseRelay*> pause_relays;
std::atomic<int> stop_bell = -1;
std::atomic<bool> wants_stop = false;

// Slurm sends SIGTSTP and then SIGSTOP, so a request that is still open at SIGCONT has been met.
void note_stop_request(int number) {
  const int saved = errno;
  wants_stop = number == SIGTSTP;
  [[maybe_unused]] const ssize_t written = write(stop_bell, "!", 1);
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

Pause::Pause() {
  std::set<pid_t> spared;
  for (const PauseRelay* relay : pause_relays) spared.insert(relay->tell_(true));
  std::set<pid_t> seen;
  // Until it is stopped, a process may start another.
  for (bool has_found = true; std::exchange(has_found, false);) {
    std::multimap<pid_t, ProcessEntry> by_parent;
    for (const ProcessEntry& entry : all_processes()) by_parent.emplace(entry.parent, entry);
    for (std::vector<pid_t> parents{getpid()}; !parents.empty();) {
      const auto [first, end] = by_parent.equal_range(parents.back());
      parents.pop_back();
      for (auto child = first; child != end; ++child) {
        const ProcessEntry& entry = child->second;
        // Our own group, which may have the `tee` of our output, is the terminal's to stop.
        if (spared.contains(entry.pid) || entry.group == getpgrp()) continue;
        parents.push_back(entry.pid);
        if (!seen.insert(entry.pid).second || entry.is_stopped || kill(entry.pid, SIGSTOP) != 0) continue;
        stopped_.push_back(entry.pid);
        has_found = true;
      }
    }
  }
}

Pause::~Pause() {
  for (const PauseRelay* relay : pause_relays) relay->tell_(false);
  for (const pid_t pid : stopped_) kill(pid, SIGCONT);
}

PauseRelay::PauseRelay(Tell tell, std::function<bool()> is_ready)
    : tell_(std::move(tell)), is_ready_(std::move(is_ready)) {
  pause_relays.push_back(this);
}

PauseRelay::~PauseRelay() { std::erase(pause_relays, this); }

StopRequests::StopRequests(int bell) {
  stop_bell = bell;
  wants_stop = false;
  for (std::size_t i = 0; i < handled.size(); ++i) {
    sigaction(handled[i], nullptr, &previous_[i]);
    struct sigaction action {};
    action.sa_handler = note_stop_request;
    action.sa_flags = SA_RESTART;
    if (previous_[i].sa_handler != SIG_IGN) sigaction(handled[i], &action, nullptr);
  }
}

StopRequests::~StopRequests() {
  for (std::size_t i = 0; i < handled.size(); ++i) sigaction(handled[i], &previous_[i], nullptr);
  if (wants_stop) stop_unless_continued();
}

void StopRequests::obey() {
  const auto is_ready = [](const PauseRelay* relay) { return !relay->is_ready_ || relay->is_ready_(); };
  if (wants_stop) {
    if (!std::ranges::all_of(pause_relays, is_ready) && !patience_.passed()) return;
    const Pause pause;
    stop_unless_continued();
  }
  patience_ = Deadline(Seconds(patience_.seconds()));
}

}  // namespace lockstep::launch
