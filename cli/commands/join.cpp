// lockstep join: adds workers to an elastic job that is running.

#include "cli/commands/commands.hpp"
#include "cli/support/print.hpp"
#include "collectives/engines/engine.hpp"
#include "launch/agent/agent.hpp"
#include "lib/fail.hpp"
#include "lib/os/interfaces.hpp"

namespace lockstep::cli {

Status join_command(const Arguments& arguments) {
  Flags flags("lockstep join",
              "Adds workers on this host to a running elastic job, until it ends or Ctrl-C.");
  launch::JoinOptions options{.slots = 1, .on_notice = [](const std::string& notice) { print_line(notice); }};
  std::vector<std::string> files;
  flags.integer("--ranks", options.slots, 1, max_ranks, "Number of workers to add");
  flags.value("--interface", "NAME|SUBNET", "Where other hosts reach them (default: the job's choice)",
              [&options](const std::string& given) { options.address = choose_address(given); });
  flags.words("FILE", files, "What `run` or `train` wrote for --job-file");
  flags.parse(arguments);
  if (files.size() != 1) refuse("name one job file, as in: lockstep join job.json");

  const Outcome outcome = launch::serve_job(launch::JobFile::read(files.front()), options);
  if (outcome.kind == Outcome::Kind::finished) return Status::ok;
  print_error(outcome.cause);
  return Status::failed;
}

}  // namespace lockstep::cli
