// Gloo's AllreduceBcube acknowledges only the last step of its all-gather. With two or more steps, a rank's
// next run can overwrite a receive buffer that a slower peer has yet to copy. A signal that makes one rank
// doze stands in for a busy machine. With any argument the ranks meet between runs, and it passes.
#include <gloo/allreduce_bcube.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>

#include "gloo_ranks.hpp"

int main(int argc, char** /*argv*/) {
  constexpr int count = 64;
  const bool control = argc > 1;
  std::signal(SIGUSR1, [](int) { usleep(1000); });
  std::atomic<int> wrong = 0;
  std::atomic<int> last_run = control ? 100 : 10000;
  on_ranks(4, [&](const Context& context) {
    std::vector<int> data(count);
    gloo::AllreduceBcube<int> bcube(context, {data.data()}, count);
    std::atomic<bool> done = context->rank != 2;
    std::thread nuisance([&done, rank = pthread_self()] {
      for (; !done; usleep(1200)) pthread_kill(rank, SIGUSR1);
    });
    for (int run = 1; run <= last_run; ++run) {
      data.assign(count, run);
      bcube.run();
      // No rank is more than one run ahead, so all see the new end in time.
      if (data != std::vector<int>(count, 4 * run) && wrong++ == 0 && run + 2 < last_run) last_run = run + 2;
      if (control) meet(context);
    }
    done = true;
    nuisance.join();
    meet(context);
  });
  if (wrong > 0) std::printf("BUG: a rank got a wrong sum %d times\n", wrong.load());
  return wrong > 0 ? 1 : 0;
}
