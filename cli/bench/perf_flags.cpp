#include "cli/bench/perf_flags.hpp"

#include "cli/bench/sweep_flags.hpp"
#include "cli/support/common_flags.hpp"
#include "cli/support/print.hpp"
#include "collectives/communicator/environment.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {
namespace {

using bench::Blocking;
using bench::PerfSettings;

SweepFlags nccl_defaults() {
  using enum DataType;
  return {.sweep = {.range = {.first = 32 << 20, .last = 32 << 20, .factor = 1, .step = 1 << 20}},
          .iterations = 20,
          .warmups = 1,
          .all_types = {int8, uint8, int32, uint32, int64, uint64, float16, float32, float64, bfloat16,
                        float8_e4m3, float8_e5m2}};
}

std::vector<bench::PerfOp> parse_perf_ops(const std::string& given) {
  std::vector<bench::PerfOp> ops;
  for (const std::string& name : split(given == "all" ? "sum,prod,max,min,avg,mulsum" : given, ',')) {
    const bench::PerfOp op = name == "mulsum" ? bench::PerfOp{Op::sum, true} : bench::PerfOp{parse_op(name)};
    if (std::ranges::count(ops, op) == 0) ops.push_back(op);
  }
  if (ops.empty()) refuse("the list is empty");
  return ops;
}

void add_column_flags(Flags& flags, bench::PerfColumns& columns) {
  const auto add_switch = [&flags](const char* names, bool& target, const char* help) {
    add_code(flags, names, 2, help, [&target](int code) { target = code == 1; });
  };
  add_switch("-I,--per_iter_timing", columns.iterations, "1 shows how the iterations' times spread");
  flags.integer("-K,--per_iter_skip", columns.skipped, 0, Flags::unlimited,
                "Leave so many first iterations out of that");
  add_switch("-C,--report_cputime", columns.cpu_time, "1 shows the time until the calls have returned");
  add_switch("-S,--report_timestamps", columns.timestamp, "1 ends each row with the time of day");
}

/// Scripts often spell out these defaults, and nothing else is possible.
void add_fixed_flags(Flags& flags) {
  for (const char* names : {"-y,--stream_null", "-x,--cta_policy", "-D,--device_implementation",
                            "-H,--host_rma_implementation", "-M,--memory", "-U,--tuning"}) {
    add_code(flags, names, 1, "Only 0 is possible", [](int) {});
  }
  add_code(flags, "-p,--parallel_init", 2, "0 or 1: ranks are processes, and always start in parallel",
           [](int) {});
  flags.value("-V,--device_cta_count", "N", "As in nccl-tests, it has no effect with -D 0",
              [](const std::string& given) { parse_list_item(given, 128); });
}

void read_variables(PerfSettings& settings) {
  if (const auto mask = environment_variable("NCCL_TESTS_SPLIT_MASK")) {
    settings.split = bench::Split::parse_mask(*mask);
  } else if (const auto rule = environment_variable("NCCL_TESTS_SPLIT")) {
    settings.split = bench::Split::parse(*rule);
  }
  if (const auto text = environment_variable("NCCL_TESTS_DEVICE"); text && *text != "-1") {
    const std::int64_t device = to_integer(*text).value_or(-1);
    if (device < 0 || device >= max_ranks)
      refuse("NCCL_TESTS_DEVICE is '{}', but must be the number of a GPU, from 0", *text);
    settings.options.device = static_cast<int>(device);
  }
  if (const auto text = environment_variable("NCCL_TESTS_MIN_BW")) {
    settings.least_bandwidth = to_number(*text);
    if (!settings.least_bandwidth) refuse("NCCL_TESTS_MIN_BW is '{}', but must be a number of GB/s", *text);
  }
}

/// nccl-tests warns of these and runs on, so scripts have them.
void drop_contradictions(PerfSettings& settings) {
  bench::PerfColumns& columns = settings.columns;
  const bool has_graph = settings.sweep.mode.graph_launches > 0;
  if (has_graph && std::exchange(columns.iterations, false))
    print_error("-I is left out, since a graph (-G) has no iterations to time");
  if (has_graph && settings.blocking == Blocking::untimed_barrier) {
    print_error("-z 3 is left out, since a graph (-G) holds its calls back to back");
    settings.blocking = Blocking::nothing;
  }
  if (columns.skipped > 0 && (!columns.iterations || columns.skipped >= settings.repetitions.timed)) {
    print_error("-K is left out, since it needs -I 1 and must be below -n");
    columns.skipped = 0;
  }
}

/// Brings the sweep into line with the flags that only these programs have.
void settle_sweep(PerfSettings& settings, const std::string& program) {
  bench::Sweep& sweep = settings.sweep;
  settings.is_hypercube = program == "hypercube";
  sweep.collective = settings.is_hypercube ? Collective::all_gather : parse_collective(program);
  if (settings.is_hypercube && sweep.mode.group > 1)
    refuse("-m makes calls run together, but each round of a hypercube needs the one before");
  sweep.mode.waits = settings.blocking == Blocking::wait;
  sweep.mode.back_to_back = sweep.mode.waits || settings.blocking == Blocking::nothing;
  sweep.ops.clear();
  for (const bench::PerfOp& op : settings.ops) sweep.ops.push_back(op.op);
}

}  // namespace

PerfSettings parse_perf_flags(const std::string& name, const Arguments& arguments) {
  Flags flags(name, "Times a collective, with the flags and the output of nccl-tests.");
  SweepFlags given = nccl_defaults();
  CommonFlags common;
  PerfSettings settings{.command = {name}};
  int timeout = 0;
  given.add_shared(flags);
  flags.value("-o,--op", "OP,...|all", "The reduction (default sum); mulsum doubles each input of a sum",
              [&](const std::string& text) { settings.ops = parse_perf_ops(text); });
  add_code(flags, "-z,--blocking", 4,
           "After an iteration, 0: nothing, 1: a timed barrier, 2: a wait, 3: an untimed barrier",
           [&](int code) { settings.blocking = static_cast<Blocking>(code); });
  flags.integer("-g,--ngpus", settings.gpus, 1, max_ranks, "Each process starts this many ranks");
  flags.integer("-t,--nthreads", settings.threads, 1, max_ranks, "Multiplies -g");
  flags.integer("-N,--run_cycles", settings.cycles, 0, Flags::unlimited,
                "Times to repeat the sweep; 0 never ends");
  flags.integer("-T,--timeout", timeout, 0, Flags::unlimited,
                "Seconds that a wait may take; 0 leaves it at 60");
  flags.text("-J,--output_file", settings.json_file, "FILE", "Write the results as JSON too");
  add_column_flags(flags, settings.columns);
  add_fixed_flags(flags);
  common.add_method(flags);
  common.add_plugin(flags);
  flags.parse(arguments);

  settings.command.insert(settings.command.end(), arguments.begin(), arguments.end());
  settings.sweep = given.sweep;
  settings.repetitions = {given.warmups, given.iterations, given.sweep.mode.untimed_checks()};
  settings.average = given.average;
  if (settings.cycles == 0 && !settings.json_file.empty())
    refuse("-J is written at the end, and -N 0 never ends");
  if (timeout > 0) common.options.timeout = Seconds(timeout);
  common.options.threads = given.sweep.mode.group > 1;
  settings.options = detail::with_environment(common.options);
  read_variables(settings);
  drop_contradictions(settings);
  settle_sweep(settings, name.substr(0, name.rfind("_perf")));
  return settings;
}

}  // namespace lockstep::cli
