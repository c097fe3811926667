// lockstep run: starts the ranks of any program.

#include "cli/commands/commands.hpp"
#include "cli/support/common_flags.hpp"
#include "cli/support/elastic_flags.hpp"
#include "cli/support/print.hpp"
#include "lib/fail.hpp"

namespace lockstep::cli {

Status run_command(const Arguments& arguments) {
  Job job{.pass_input = true};
  Flags flags("lockstep run", "Starts the ranks of a program, and ends them all if one fails.");
  CommonFlags common{.is_a_launcher = true};
  common.add_job(flags);
  flags.value("--time-limit", "SECONDS", "Bounds the whole run (default: none)",
              [&job](const std::string& given) { job.time_limit = parse_duration(given); });
  common.add_method(flags);
  common.add_plugin(flags);
  flags.toggle("--pin", job.pin, "Give each rank a core of its own, if there are enough");
  add_elastic_flags(flags, job.elastic, common.cluster);
  flags.words("-- PROGRAM [ARGUMENT...]", job.command, "What each rank runs");
  flags.parse(arguments);
  if (job.command.empty()) refuse("name a program to run, as in: lockstep run --ranks 2 -- ./program");
  job.ranks = common.ranks;
  job.options = common.options;
  job.cluster = common.cluster;

  const Outcome outcome = run_job(job);
  if (outcome.kind == Outcome::Kind::finished) return Status::ok;
  print_error(outcome.cause);
  // A user's program has its own meanings for 2 and 77.
  return outcome.rank >= 0 ? Status::failed : status_of(outcome);
}

}  // namespace lockstep::cli
