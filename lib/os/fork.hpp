// A child that the program forks, as data loaders do, has copies of our objects but none of our threads, and
// no part in the job.
#pragma once

#include <pthread.h>

#include <memory>

namespace lockstep {

/// Remembers the process in which it was made.
class OwningProcess {
 public:
  OwningProcess() {
    [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { ++current_depth_; });
  }
  /// False in a forked child. It makes no system call.
  [[nodiscard]] bool is_current() const { return depth_ == current_depth_; }

 private:
  /// How many forks lie between the first process and this one.
  static inline int current_depth_ = 0;
  int depth_ = current_depth_;
};

/// As std::make_shared, but a forked child never destroys its copy, which would wait for a thread that the
/// child lacks, or act in the parent's name.
template <class Object, class... Args>
std::shared_ptr<Object> make_fork_safe(Args&&... args) {
  return {new Object(std::forward<Args>(args)...), [owner = OwningProcess()](Object* object) {
            if (owner.is_current()) delete object;
          }};
}

}  // namespace lockstep
