#include "bench/perf/wider_world.hpp"

#include <array>
#include <cstdlib>

#include "collectives/communicator/environment.hpp"
#include "lib/fail.hpp"
#include "lib/host_port.hpp"
#include "lib/os/interfaces.hpp"
#include "lib/os/machine.hpp"
#include "lib/token.hpp"

namespace lockstep::bench {
namespace {

constexpr const char* wider_token_variable = "LOCKSTEP_WIDER_TOKEN";
constexpr const char* printed_key = "perf/printed";
/// How long a process whose ranks have failed waits for the others.
constexpr Seconds time_to_print{2};

}  // namespace

WiderWorld::WiderWorld(PerfSettings& settings)
    : timeout_(settings.options.timeout.value_or(default_timeout)) {
  Options& options = settings.options;
  const Membership processes = detail::membership_from_environment(options);
  const int each = settings.ranks_per_process();
  if (processes.size > max_ranks / each)
    refuse("{} processes with {} ranks each are more than the {} of a job", processes.size, each, max_ranks);

  Communicator comm(processes.rank, processes.size, processes.store,
                    {.method = "tcp", .timeout = timeout_, .address = options.address, .threads = false});
  std::array<int, 2> extremes{each, -each};
  comm.all_reduce(extremes, Op::max);
  if (extremes[0] != -extremes[1])
    refuse("-g times -t must be the same in every process, but is from {} to {}", -extremes[1], extremes[0]);
  std::string address;
  // The store is encrypted, and a broadcast is not. On one host the job's own token is no secret.
  const std::string token_key = processes.prefix + "perf/token";
  if (processes.rank == 0) {
    token_ = random_token();
    processes.store->set(token_key, token_);
    const std::string host = options.address.empty() ? "127.0.0.1" : choose_address(options.address);
    served_ = serve_store(join_host_port(host, 0), token_);
    address = served_->address();
  }
  constexpr std::size_t longest_address = 128;
  address.resize(longest_address);
  comm.broadcast(address, 0);
  address.resize(address.find('\0'));
  if (!served_) {
    token_ = processes.store->wait(token_key, timeout_).value_or("");
    connected_ = Store::connect(address, token_, timeout_);
  }
  settings.wider = {processes.rank * each, processes.size * each, address};
}

void WiderWorld::add_variables(Job& job) const { job.variables.emplace_back(wider_token_variable, token_); }

// A launcher ends all its processes when one fails, and the first may still be passing the table on.
void WiderWorld::leave(bool has_failed) {
  if (served_) {
    served_->set(printed_key, "");
    return served_->close(Deadline(has_failed ? time_to_print : timeout_));
  }
  try {
    if (has_failed) connected_->wait(printed_key, time_to_print);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first process has gone already
  }
  connected_.reset();
}

void WiderWorld::enter(const WiderPlace& place, int local_rank) {
  setenv("LOCKSTEP_RANK", std::to_string(place.first_rank + local_rank).c_str(), 1);
  setenv("LOCKSTEP_SIZE", std::to_string(place.size).c_str(), 1);
  setenv("LOCKSTEP_STORE", place.store.c_str(), 1);
  setenv("LOCKSTEP_TOKEN", environment_variable(wider_token_variable).value_or("").c_str(), 1);
}

}  // namespace lockstep::bench
