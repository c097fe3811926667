#include "launch/process/pause.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <set>
#include <utility>

#include "launch/process/children.hpp"

namespace lockstep::launch {
namespace {

std::vector<const PauseForwarder*> forwarders;

}  // namespace

Pause::Pause() {
  std::set<pid_t> spared;
  for (const PauseForwarder* forwarder : forwarders) spared.insert(forwarder->tell_(true));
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
  for (const PauseForwarder* forwarder : forwarders) forwarder->tell_(false);
  for (const pid_t pid : stopped_) kill(pid, SIGCONT);
}

PauseForwarder::PauseForwarder(Tell tell, std::function<bool()> is_ready)
    : tell_(std::move(tell)), is_ready_(std::move(is_ready)) {
  forwarders.push_back(this);
}

PauseForwarder::~PauseForwarder() { std::erase(forwarders, this); }

bool PauseForwarder::are_all_ready() {
  return std::ranges::all_of(forwarders, [](const PauseForwarder* forwarder) {
    return !forwarder->is_ready_ || forwarder->is_ready_();
  });
}

}  // namespace lockstep::launch
