// The reset benchmark's job for a method that cannot re-form, and so is started again from a checkpoint.
#include <algorithm>
#include <fstream>

#include <lockstep/communicator.hpp>

#include "bench/reset/reset_log.hpp"
#include "bench/reset/reset_timing.hpp"
#include "lib/fail.hpp"

namespace lockstep::bench {

void restart_worker(const RestartTask& task) {
  const ResetLog log;
  Communicator comm = Communicator::from_environment();
  const Clock::time_point formed = Clock::now();
  std::vector<char> state(static_cast<std::size_t>(reset_setting(reset_bytes_variable)));
  std::ifstream(task.checkpoint, std::ios::binary).read(state.data(), std::ssize(state));
  const Clock::time_point synced = Clock::now();

  for (std::int64_t step = 1; !task.first_job_ended; ++step) {
    count_ranks(comm);
    if (comm.rank() == log.victim && step == log.last_step) log.die();
  }
  const int ranks = count_ranks(comm);
  const Clock::time_point resumed = Clock::now();
  if (std::ranges::count(state, intact_byte) != std::ssize(state))
    fail(ErrorCode::mismatch, "the state is wrong after the restart");
  log.write(survivor_entry(ranks, *task.first_job_ended, formed, synced, resumed));
}

}  // namespace lockstep::bench
