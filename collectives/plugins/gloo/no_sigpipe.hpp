#pragma once

#include <csignal>

namespace lockstep::plugins::gloo_plugin {

/// Gloo writes to its sockets without MSG_NOSIGNAL, so a peer's death could end this process. While this
/// lives, SIGPIPE does nothing to this thread; threads that it starts meanwhile stay that way.
class NoSigpipe {
 public:
  NoSigpipe() {
    sigemptyset(&sigpipe_);
    sigaddset(&sigpipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe_, &previous_);
  }
  NoSigpipe(const NoSigpipe&) = delete;
  NoSigpipe& operator=(const NoSigpipe&) = delete;
  ~NoSigpipe() {
    if (sigismember(&previous_, SIGPIPE) == 1) return;
    const timespec at_once{};
    sigtimedwait(&sigpipe_, nullptr, &at_once);
    pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
  }

 private:
  sigset_t sigpipe_{};
  sigset_t previous_{};
};

}  // namespace lockstep::plugins::gloo_plugin
