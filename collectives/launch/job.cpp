#include "collectives/launch/job.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <mutex>

#include "collectives/communicator/environment.hpp"
#include "collectives/engines/native/tuning.hpp"
#include "collectives/launch/elastic_supervisor.hpp"
#include "collectives/launch/supervisor.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"

namespace lockstep {
namespace {

void check(const Job& job) {
  if (job.ranks < 1 || job.ranks > max_ranks)
    refuse("a job takes 1 to {} ranks, not {}", max_ranks, job.ranks);
  if (job.command.empty()) refuse("a job needs a program to run");
  if (job.time_limit && !(job.time_limit->count() > 0)) refuse("a time limit must be above 0 seconds");
  if (job.elastic && (job.elastic->min_ranks < 1 || job.elastic->min_ranks > job.ranks)) {
    refuse("the minimum must be from 1 to the job's {} ranks, not {}", job.ranks, job.elastic->min_ranks);
  }
  if (!job.options.tuning.empty()) load_tuning(job.options.tuning);
  launch::require_program(job.command.front());
}

/// The ranks inherit the higher limit, and need it for their connections.
void allow_descriptors(int ranks) {
  // Three pipes, a lifeline and a few connections to the store for each.
  const rlim_t needed = 256 + 12 * static_cast<rlim_t>(ranks);
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= needed) return;
  limit.rlim_cur = needed;
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) {
    refuse("{} ranks need {} open files, and the limit is {}; raise `ulimit -Hn`", ranks, needed,
           limit.rlim_max);
  }
}

/// If a standard stream were closed, one of our pipes would take its number.
void fill_standard_streams() {
  for (int fd = 0; fd <= 2; ++fd) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) fail_system("open /dev/null");
  }
}

}  // namespace

Outcome run_job(const Job& given) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  // The ranks would read our variables, so we must choose the method as they will.
  Job job = given;
  job.options = detail::with_environment(job.options);
  check(job);
  fill_standard_streams();
  allow_descriptors(job.ranks);

  const Method method = find_method(job.options);
  const auto vendor = method.plugin.empty() ? std::nullopt : std::optional(probe(method, job.options));
  if (vendor && !vendor->available) {
    return {.kind = Outcome::Kind::unavailable,
            .cause = fmt::format("the method {} is unavailable: {}", method.name, vendor->reason),
            .positions = std::vector<std::string>(job.ranks)};
  }
  if (!job.elastic) return launch::Supervisor(job, vendor).run();
  if (vendor && (!vendor->recovery.creates || !vendor->launcher.empty())) {
    refuse("an elastic job cannot run on the method {}, since {} {} does not survive a death", method.name,
           vendor->library, vendor->version);
  }
  return launch::ElasticSupervisor(job).run();
}

std::vector<std::string> worker_command(std::string_view name, const Record& task) {
  return {executable_path(), "worker", std::string(name), task.json()};
}

}  // namespace lockstep
