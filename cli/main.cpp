// The lockstep program: finds the command or the worker that its arguments name, and runs it.

#include <cstdio>

#include "bench/links/exchange.hpp"
#include "bench/perf/perf.hpp"
#include "bench/reset/reset_timing.hpp"
#include "bench/sweep/results.hpp"
#include "bench/tune/tune.hpp"
#include "bench/workloads/workloads.hpp"
#include "cli/bench/perf_program.hpp"
#include "cli/commands/commands.hpp"
#include "cli/support/common_flags.hpp"
#include "cli/support/print.hpp"
#include "cli/support/python.hpp"
#include "launch/agent/agent.hpp"
#include "launch/host_survey.hpp"
#include "launch/pools/shim.hpp"
#include "launch/task.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/text.hpp"
#include "suites/conformance/worker/worker.hpp"
#include "suites/qualify/drill_task.hpp"
#include "suites/sync/sync_checks.hpp"

#ifdef LOCKSTEP_HAS_MODELS
#include "suites/drills/training/training_drill.hpp"
#include "suites/training/worker.hpp"
#endif

namespace lockstep::cli {
namespace {

struct Command {
  std::string_view name;
  Status (*run)(const Arguments& arguments);
  std::string_view summary;
};

/// For a command that the Python package in reports/ carries out.
constexpr auto in_python = nullptr;

std::vector<Command> commands() {
  return {
      {"qualify", qualify_command, "Check, time, train and report: start here"},
      {"bench", bench_command, "Time a collective, on one method or several"},
      {"report", in_python, "Write report.html from results"},
      {"check", check_command, "Hold each method to an independent reference"},
      {"links", links_command, "Check and time every pair of hosts, and name the bad ones"},
      {"import", in_python, "Read the logs of nccl-tests, OSU and other benchmarks"},
      {"compare", in_python, "Find regressions between two runs"},
      {"expect", in_python, "Write a site's acceptance figures, or hold a finished run to them"},
      {"methods", methods_command, "List the methods and the library behind each"},
      {"run", run_command, "Start the ranks of any program"},
      {"join", join_command, "Add workers to a running elastic job"},
      {"train", train_command, "Train a reference model on several ranks"},
      {"drill", drill_command, "Kill and freeze a training job's workers, and judge the result"},
      {"audit", audit_command, "Judge the histories of a training job"},
      {"tune", tune_command, "Measure where our engines should switch algorithms"},
  };
}

/// What the ranks of a command's job run, as `lockstep worker NAME TASK`.
std::vector<TaskRunner> workers() {
  return {
      launch::shim_worker,
      launch::agent_worker,
      launch::rsh_worker,
      launch::survey_worker,
      bench::sweep_worker,
      bench::tune_worker,
      bench::workload_worker,
      bench::reset_worker,
      links::links_worker,
      bench::perf_worker,
      sync_checks_worker,
#ifdef LOCKSTEP_HAS_MODELS
      train_worker,
      drill::drill_worker,
      qualify::drill_stage_worker,
#endif
      conformance::check_worker,
  };
}

template <class Entry>
Entry find_named(const std::vector<Entry>& table, std::string_view what, std::string_view name) {
  std::vector<std::string> names;
  for (const Entry& entry : table) {
    if (entry.name == name) return entry;
    names.emplace_back(entry.name);
  }
  refuse("unknown {} '{}'; choose from {}", what, name, join(names, ", "));
}

void print_usage(std::FILE* stream) {
  fmt::print(stream, "Usage: lockstep COMMAND [FLAGS]\n\n");
  fmt::print(stream, "Lockstep checks and times collective communication, and trains models over it.\n\n");
  for (const Command& command : commands()) fmt::print(stream, "  {:9} {}\n", command.name, command.summary);
  fmt::print(stream,
             "\n`lockstep COMMAND --help` lists its flags; `lockstep --version` gives the version.\n");
}

Status run_named(const std::string& name, const Arguments& arguments) {
  const Command command = find_named(commands(), "command", name);
  if (command.run == in_python) exec_python(name, arguments);
  return command.run(arguments);
}

Status dispatch(const Arguments& words) {
  if (words.empty()) {
    print_usage(stderr);
    return Status::bad_input;
  }
  const std::string& name = words.front();
  const Arguments arguments(words.begin() + 1, words.end());
  if (name == "--version") {
    fmt::print("lockstep {}\n", LOCKSTEP_VERSION);
  } else if (name == "--help" || name == "-h" || name == "help") {
    if (!arguments.empty()) return run_named(arguments.front(), {"--help"});
    print_usage(stdout);
  } else if (name == "worker" && arguments.size() == 2) {
    send_facts_to(send_group_facts);
    find_named(workers(), "worker", arguments[0]).run(arguments[1]);
    watch_exit();
  } else {
    return run_named(name, arguments);
  }
  return Status::ok;
}

Status exit_with(std::string_view message, Status status) {
  print_error(message);
  return status;
}

Status run_program(const std::string& path, const Arguments& words) {
  const std::string name = path.substr(path.rfind('/') + 1);
  try {
    fill_standard_streams();
    return is_perf_program(name) ? perf_program(name, words) : dispatch(words);
  } catch (const NothingLeftToDo&) {
    return Status::ok;
  } catch (const Error& error) {
    return exit_with(error.what(), status_of(error.code()));
  } catch (const std::bad_alloc&) {
    return exit_with("out of memory", Status::failed);
  } catch (const std::exception& error) {
    return exit_with(error.what(), Status::failed);
  }
}

}  // namespace
}  // namespace lockstep::cli

int main(int argc, char** argv) {
  // Keeps results and errors in order when both go to one log.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  return static_cast<int>(lockstep::cli::run_program(argv[0], {argv + 1, argv + argc}));
}
