#include "cli/bench/perf_program.hpp"

#include <unistd.h>

#include "bench/perf/perf.hpp"
#include "bench/perf/program_ranks.hpp"
#include "bench/perf/wider_world.hpp"
#include "cli/bench/perf_flags.hpp"
#include "cli/support/print.hpp"
#include "collectives/communicator/environment.hpp"
#include "collectives/methods/methods.hpp"
#include "launch/task.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"

namespace lockstep::cli {
namespace {

/// An MPI's ranks are the launcher's own processes, and the harness gives each a GPU by its number.
void refuse_what_an_mpi_cannot(const bench::PerfSettings& settings, const std::string& method,
                               const Availability& found) {
  if (!found.launcher.empty() && settings.ranks_per_process() > 1 && bench::has_launcher())
    refuse("on {} each of the launcher's processes is one rank: give -g 1 and -t 1, and start more", method);
  if (found.gpus > 0 || settings.sweep.mode.place != bench::BufferPlace::device) return;
  if (settings.options.device)
    refuse("NCCL_TESTS_DEVICE cannot choose the GPUs of {}; use CUDA_VISIBLE_DEVICES", method);
  if (settings.split.value != 0 || settings.split.rule != bench::Split().rule)
    refuse("the groups of NCCL_TESTS_SPLIT would share GPUs on {}; give --buffers-on host", method);
}

/// Asking a library forks, which MPI does not allow once it has started.
void settle_method(bench::PerfSettings& settings) {
  Options& options = settings.options;
  // Whoever runs these names means the GPUs, so a host without them must not pass on something else.
  const bool is_named = !options.method.empty() || !options.plugin.empty();
  if (!is_named) options.method = "nccl";
  const Method method = find_method(options);
  Availability found;
  if (!method.plugin.empty()) {
    found = probe(method, options);
    if (!found.available) {
      fail(ErrorCode::unsupported, "{} is unavailable: {}{}", method.name, found.reason,
           is_named ? "" : ". To time another method, name it with --method or LOCKSTEP_METHOD");
    }
    settings.library = fmt::format("{} {} ({})", found.library, found.version, found.path);
  }
  bench::Mode& mode = settings.sweep.mode;
  mode.require_possible(method.name, found);
  if (mode.place == bench::BufferPlace::by_method) mode = mode.placed(found.gpus > 0);
  refuse_what_an_mpi_cannot(settings, method.name, found);
  // A script may set NCCL_TESTS_DEVICE whatever the method.
  if (found.gpus == 0) options.device.reset();
  const int needed = options.device.value_or(0) + settings.ranks_per_process();
  if (found.gpus > 0 && needed > found.gpus) {
    refuse("{} ask for {} GPUs, but this process sees {}",
           options.device ? "-g, -t and NCCL_TESTS_DEVICE" : "-g and -t", needed, found.gpus);
  }
}

/// Each rank of -g and -t is a process, so that one which hangs or crashes can be named and ended.
Status start_ranks(bench::PerfSettings& settings) {
  std::optional<bench::WiderWorld> world;
  if (bench::has_launcher()) world.emplace(settings);
  // No line callback may throw, so the failure waits for the job's end.
  int output_error = 0;
  const Traits traits = find_method(settings.options).traits;
  Job job{.command = worker_command(settings),
          .ranks = settings.ranks_per_process(),
          .options = settings.options,
          // The processes of a host would all choose the same cores, but each has GPUs of its own.
          .pin = traits.needs_gpus || (!world && traits.gains_from_pinning),
          .on_line = [&](int, bool is_error, std::string_view line) {
            const int stream = is_error ? STDERR_FILENO : STDOUT_FILENO;
            if (!write_fully(stream, fmt::format("{}\n", line)) && !is_error) output_error = errno;
          }};
  if (world) world->add_variables(job);
  const Outcome outcome = run_job(job);
  const bool has_failed = outcome.kind != Outcome::Kind::finished;
  if (has_failed) {
    const int first = settings.wider.first_rank;
    print_error(first == 0 ? outcome.cause
                           : fmt::format("{} (this process counts from 0 what the table counts from rank {})",
                                         outcome.cause, first));
  }
  if (world) world->leave(has_failed);
  if (output_error != 0) fail(ErrorCode::aborted, "cannot write the table: {}", errno_text(output_error));
  return status_of(outcome);
}

}  // namespace

bool is_perf_program(std::string_view name) { return name.ends_with("_perf") || name.ends_with("_perf_mpi"); }

Status perf_program(const std::string& name, const Arguments& arguments) {
  bench::PerfSettings settings = parse_perf_flags(name, arguments);
  settle_method(settings);
  const int ranks = settings.ranks_per_process();
  if (!bench::has_launcher()) {
    detail::refuse_unknown_launcher();
    settings.sweep.validate(ranks, ranks);
  }
  if (ranks > 1) return start_ranks(settings);
  return bench::run_perf(settings) ? Status::ok : Status::failed;
}

}  // namespace lockstep::cli
