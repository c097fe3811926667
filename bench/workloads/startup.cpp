// How long a job takes to reach the end of its first all_reduce.

#include <fmt/core.h>

#include "bench/workloads/workloads.hpp"

namespace lockstep::bench {
namespace {

void time_startup(const LaunchTask& task) {
  const auto joining = Clock::now();
  Launch launch(task, false);
  float count = 1;
  launch.comm().all_reduce(Buffer(&count, 1));
  const auto done = Clock::now();

  WrongValues wrong;
  if (count != static_cast<float>(launch.comm().size()))
    wrong = {1, fmt::format("the ranks count themselves as {}", count)};
  for (const Clock::time_point start : {task.launched, joining}) {
    const double time_us = Seconds(done - start).count() * 1e6;
    launch.submit({time_us, time_us, time_us, time_us, wrong}, "started");
  }
}

}  // namespace

Workload startup_workload() {
  return {.name = "startup",
          .summary = "the time to the end of the first all_reduce",
          .cases = {"from the launch", "from joining"},
          .run = time_startup,
          .once = true,
          .is_for_one_host = true};
}

}  // namespace lockstep::bench
