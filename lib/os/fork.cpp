#include "lib/os/fork.hpp"

#include <pthread.h>

namespace lockstep {

OwningProcess::OwningProcess() {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { ++current_depth_; });
}

}  // namespace lockstep
