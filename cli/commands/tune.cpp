// lockstep tune: measures where our engines should switch algorithms, and writes the table.

#include "bench/tune/tune.hpp"

#include <filesystem>

#include "cli/bench/comparison_flags.hpp"
#include "cli/commands/commands.hpp"
#include "cli/support/common_flags.hpp"
#include "cli/support/run_folder.hpp"
#include "lib/counted.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {
namespace {

/// A sweep for each collective.
std::vector<bench::Sweep> parse_tune(const Arguments& arguments, CommonFlags& common,
                                     bench::Comparison& comparison) {
  Flags flags("lockstep tune",
              "Measures where shm and tcp should switch algorithms here, and writes a table.");
  bench::SizeRange range{.first = 16, .last = 16 << 20, .factor = 4};
  std::vector<Collective> collectives;
  common.add_job(flags);
  common.add_methods(flags, "shm or tcp (default: both)");
  common.add_out(flags);
  flags.list("--collective", "COLLECTIVE", "Only these (default: all whose blocks are equal)",
             [&](const std::string& name) {
               const Collective collective = parse_collective(name);
               if (!is_tunable(collective)) refuse("{} has no switch points", name);
               if (std::ranges::count(collectives, collective) == 0) collectives.push_back(collective);
             });
  flags.size("-b,--minbytes", range.first, "The first size");
  flags.size("-e,--maxbytes", range.last, "The last size");
  flags.number("-f,--stepfactor", range.factor, 1.1, "From one size to the next");
  flags.integer("-N,--launches", comparison.launches, 1, 1000, "Launches for each collective");
  flags.seconds("--time", comparison.budget, "The time for each figure, over all its launches");
  flags.parse(arguments);

  const int ranks = comparison.ranks = common.ranks;
  if (ranks < 2) refuse("one rank has no algorithm to choose; give --ranks 2 or more");
  const std::vector<std::string> tunable = tunable_methods();
  if (common.methods.empty() || common.methods == Arguments{"all"}) common.methods = tunable;
  for (const std::string& method : common.methods) {
    if (std::ranges::find(tunable, method) == tunable.end())
      refuse("'{}' takes no tuning table; choose from {}", method, join(tunable, ", "));
  }
  if (collectives.empty()) std::ranges::copy_if(all_collectives, std::back_inserter(collectives), is_tunable);
  std::vector<bench::Sweep> sweeps;
  for (const Collective collective : collectives) {
    const bench::Sweep& sweep = sweeps.emplace_back(bench::Sweep{.collective = collective, .range = range});
    sweep.validate(ranks, ranks);
    sweep.require_points(ranks);
  }
  return sweeps;
}

std::string describe_tuned(const bench::TuningResult& tuned) {
  std::vector<std::string> stretches;
  for (const SwitchPoint& point : tuned.table)
    stretches.push_back(fmt::format("{} from {}", point.algorithm, format_size(point.from_bytes)));
  const SwitchPoint& first = tuned.table.front();
  return fmt::format("{} {:14} {:.2f}  {}", first.method, name_of(first.collective), tuned.gain,
                     join(stretches, ", "));
}

}  // namespace

Status tune_command(const Arguments& arguments) {
  CommonFlags common;
  bench::Comparison comparison{.launches = 5, .budget = Seconds(0.02)};
  const std::vector<bench::Sweep> sweeps = parse_tune(arguments, common, comparison);
  RunFolder run("tune", arguments, common);
  run.require_hosts(common);
  comparison.cluster = common.cluster;
  Progress progress;
  comparison.on_progress = [&progress](const std::string& text) { progress.show(text); };
  progress.print(
      fmt::format("{} ranks on {}. Each line has the gain over the built-in choice, and the switch points.",
                  comparison.ranks, counted(usable_cores(), "core")));
  TuningTable table;
  for (const std::string& method : common.methods) {
    comparison.methods = {common.variant_of(method)};
    for (const bench::Sweep& sweep : sweeps) {
      const bench::TuningResult tuned = bench::tune(sweep, comparison);
      bench::write_records(tuned.timings, run.sink());
      if (tuned.table.empty())
        return finish_comparison(tuned.timings.methods, tuned.timings.labels(), run, progress);
      progress.print(describe_tuned(tuned));
      table.insert(table.end(), tuned.table.begin(), tuned.table.end());
    }
  }
  const std::string path = std::filesystem::absolute(run.folder() + "/tuning.txt");
  replace_file(path, tuning_text(table));
  progress.print("\nTo use the table: export LOCKSTEP_TUNING=" + shell_command({path}));
  return run.finish(Status::ok);
}

}  // namespace lockstep::cli
