#include "cli/bench/perf_program.hpp"

#include <unistd.h>

#include "bench/perf/perf.hpp"
#include "cli/bench/sweep_flags.hpp"
#include "cli/support/common_flags.hpp"
#include "cli/support/print.hpp"
#include "collectives/communicator/environment.hpp"
#include "collectives/methods/methods.hpp"
#include "launch/process/pinning.hpp"
#include "launch/task.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {
namespace {

/// What the command line asks for.
struct Invocation {
  bench::PerfSettings settings;
  /// -g times -t.
  int ranks = 1;
};

SweepFlags nccl_defaults() {
  using enum DataType;
  return {.sweep = {.range = {.first = 32 << 20, .last = 32 << 20, .factor = 1, .step = 1 << 20},
                    .mode = {.back_to_back = true}},
          .iterations = 20,
          .warmups = 5,
          .all_types = {int8, uint8, int32, uint32, int64, uint64, float16, float32, float64, bfloat16,
                        float8_e4m3, float8_e5m2},
          .all_ops = {Op::sum, Op::product, Op::max, Op::min, Op::average}};
}

/// Scripts often spell out these defaults, and nothing else is possible.
void add_fixed_flags(Flags& flags) {
  for (const char* names : {"-y,--stream_null", "-C,--report_cputime", "-S,--report_timestamps",
                            "-x,--cta_policy", "-D,--device_implementation", "-M,--memory"}) {
    add_code(flags, names, 1, "Only 0 is possible", [](int) {});
  }
  add_code(flags, "-p,--parallel_init", 2, "0 or 1: ranks are processes, and always start in parallel",
           [](int) {});
}

void read_variables(bench::PerfSettings& settings) {
  for (const char* name : {"NCCL_TESTS_SPLIT", "NCCL_TESTS_SPLIT_MASK"}) {
    const std::string value = environment_variable(name).value_or("0");
    if (value != "0" && value != "0x0")
      refuse("{} is set, and splitting the ranks is not possible; unset it", name);
  }
  if (const auto text = environment_variable("NCCL_TESTS_MIN_BW")) {
    settings.least_bandwidth = to_number(*text);
    if (!settings.least_bandwidth) refuse("NCCL_TESTS_MIN_BW is '{}', but must be a number of GB/s", *text);
  }
}

Invocation parse(const std::string& name, const Arguments& arguments) {
  Flags flags(name, "Times a collective, with the flags and the output of nccl-tests.");
  SweepFlags given = nccl_defaults();
  CommonFlags common;
  bench::PerfSettings settings{.command = {name}};
  int gpus = 1;
  int threads = 1;
  int timeout = 0;
  given.add(flags);
  flags.integer("-g,--ngpus", gpus, 1, max_ranks, "Without a launcher, start this many ranks, as processes");
  flags.integer("-t,--nthreads", threads, 1, max_ranks, "Multiplies -g");
  flags.integer("-N,--run_cycles", settings.cycles, 0, Flags::unlimited,
                "Times to repeat the sweep; 0 never ends");
  flags.integer("-T,--timeout", timeout, 0, Flags::unlimited,
                "Seconds that a wait may take; 0 leaves it at 60");
  flags.text("-J,--output_file", settings.json_file, "FILE", "Write the results as JSON too");
  add_fixed_flags(flags);
  common.add_method(flags);
  common.add_plugin(flags);
  flags.parse(arguments);
  read_variables(settings);

  given.sweep.collective = parse_collective(name.substr(0, name.rfind("_perf")));
  settings.command.insert(settings.command.end(), arguments.begin(), arguments.end());
  settings.sweep = given.sweep;
  settings.repetitions = {given.warmups, given.iterations, given.sweep.mode.untimed_checks()};
  settings.average = given.average;
  if (settings.cycles == 0 && !settings.json_file.empty())
    refuse("-J is written at the end, and -N 0 never ends");
  if (timeout > 0) common.options.timeout = Seconds(timeout);
  common.options.threads = given.sweep.mode.group > 1;
  settings.options = detail::with_environment(common.options);
  return {settings, gpus * threads};
}

/// Asking a library forks, which MPI does not allow once it has started.
void settle_method(Invocation& invocation) {
  Options& options = invocation.settings.options;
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
    invocation.settings.library = fmt::format("{} {} ({})", found.library, found.version, found.path);
  }
  bench::Mode& mode = invocation.settings.sweep.mode;
  mode.require_possible(method.name, found);
  if (mode.place == bench::BufferPlace::by_method) mode = mode.placed(found.gpus > 0);
  if (found.gpus > 0 && invocation.ranks > 1) {
    refuse(
        "{} takes one process for each GPU: leave out -g and -t, and start it with `mpirun -n {}` or "
        "`lockstep run --ranks {} --`",
        method.name, invocation.ranks, invocation.ranks);
  }
}

Status start_ranks(const Invocation& invocation) {
  // No line callback may throw, so the failure waits for the job's end.
  int output_error = 0;
  const Job job{.command = worker_command(invocation.settings),
                .ranks = invocation.ranks,
                .options = invocation.settings.options,
                .pin = find_method(invocation.settings.options).traits.gains_from_pinning,
                .on_line = [&](int, bool is_error, std::string_view line) {
                  const int stream = is_error ? STDERR_FILENO : STDOUT_FILENO;
                  if (!write_fully(stream, fmt::format("{}\n", line)) && !is_error) output_error = errno;
                }};
  const Outcome outcome = run_job(job);
  if (outcome.kind != Outcome::Kind::finished) print_error(outcome.cause);
  if (output_error != 0) fail(ErrorCode::aborted, "cannot write the table: {}", errno_text(output_error));
  return status_of(outcome);
}

}  // namespace

bool is_perf_program(std::string_view name) { return name.ends_with("_perf") || name.ends_with("_perf_mpi"); }

Status perf_program(const std::string& name, const Arguments& arguments) {
  Invocation invocation = parse(name, arguments);
  settle_method(invocation);
  if (!bench::has_launcher()) {
    detail::refuse_unknown_launcher();
    invocation.settings.sweep.validate(invocation.ranks, invocation.ranks);
    if (invocation.ranks > 1) return start_ranks(invocation);
  } else if (invocation.ranks > 1) {
    refuse("under a launcher each process is one rank: give -g 1 and -t 1, and start more processes");
  }
  return bench::run_perf(invocation.settings) ? Status::ok : Status::failed;
}

}  // namespace lockstep::cli
