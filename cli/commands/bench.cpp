#include "bench/sweep/results.hpp"
#include "cli/bench/contest_flags.hpp"
#include "cli/bench/standings.hpp"
#include "cli/bench/sweep_flags.hpp"
#include "cli/commands/commands.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {
namespace {

void add_mode_flags(Flags& flags, bench::Sweep& sweep) {
  const auto either = [&flags](const char* name, bool& target, const std::string& no, const std::string& yes,
                               const char* help) {
    flags.value(name, no + "|" + yes, fmt::format("{} (default {})", help, target ? yes : no),
                [&target, no, yes](const std::string& given) {
                  if (given != no && given != yes)
                    refuse("unknown value '{}'; choose from {}, {}", given, no, yes);
                  target = given == yes;
                });
  };
  flags.toggle("--in-place", sweep.in_place, "The output is the input");
  either("--pacing", sweep.mode.back_to_back, "barrier", "back_to_back", "What comes between calls");
  either("--buffers", sweep.mode.fresh, "reused", "fresh", "Whether the input is written before each call");
  either("--memory", sweep.mode.shared, "private", "shared", "Shared buffers come from the communicator");
}

bench::Sweep parse(const Arguments& arguments, ContestFlags& contest_flags) {
  Flags flags("lockstep bench", "Times a collective over a range of sizes, on one method or several.");
  SweepFlags given;
  std::vector<std::string> words;
  flags.words("COLLECTIVE", words, "such as all_reduce");
  contest_flags.add(flags);
  given.add(flags);
  add_mode_flags(flags, given.sweep);
  flags.parse(arguments);
  given.settle(flags);
  if (words.size() > 1) refuse("unexpected argument '{}'; give one collective", words[1]);
  if (flags.given("-n") && flags.given("--time")) refuse("give the iterations (-n) or the --time, not both");

  bench::Sweep& sweep = given.sweep;
  const int ranks = contest_flags.common.ranks;
  sweep.collective = parse_collective(words.empty() ? "" : words.front());
  sweep.validate(ranks, ranks);
  if (sweep.points(ranks).empty()) {
    refuse("no size up to {} holds an element for each block; raise -e", format_size(sweep.range.last));
  }
  contest_flags.contest.iterations = given.iterations;
  contest_flags.contest.warmups = given.warmups;
  contest_flags.contest.across = given.across;
  contest_flags.settle();
  return sweep;
}

}  // namespace

Status bench_command(const Arguments& arguments) {
  ContestFlags flags;
  const bench::Sweep sweep = parse(arguments, flags);
  RunFolder run("bench", arguments, flags.common.out, flags.common.expect);
  Progress progress;
  flags.announce(run, progress);
  progress.print(fmt::format("Buffers: {} and {}. Pacing: {}.{}", sweep.mode.buffers(), sweep.mode.memory(),
                             sweep.mode.pacing(),
                             sweep.mode.checks == 0 ? " Results are NOT VERIFIED." : ""));

  const bench::SweepResult result = bench::run_sweep(sweep, flags.contest);
  bench::write_records(result, run.sink());
  for (const std::string& line : bench::sweep_tables(result)) progress.print(line);
  return finish_contest(result.standings, result.labels(), run, progress);
}

}  // namespace lockstep::cli
