// lockstep bench reset.
#include "bench/reset/resets.hpp"
#include "cli/bench/comparison_flags.hpp"
#include "cli/commands/commands.hpp"
#include "lib/counted.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {
namespace {

bench::ResetPeer reset_peer_in(const std::string& text) {
  const std::size_t sign = text.find('=');
  if (sign == 0 || sign == std::string::npos || sign + 1 == text.size())
    refuse("'{}' does not fit NAME=COMMAND", text);
  return {text.substr(0, sign), text.substr(sign + 1)};
}

/// One comparison for each number of ranks with each size of state.
std::vector<bench::ResetComparison> parse_resets(const Arguments& arguments, ComparisonFlags& given) {
  Flags flags("lockstep bench reset",
              "Kills a rank in each launch, and times how soon the others are back at work.");
  bench::ResetComparison resets;
  given.common.ranks = 4;
  given.common.takes_rank_counts = true;
  given.common.is_for_one_host = true;
  given.comparison.launches = 21;
  given.comparison.pin = false;
  given.add(flags, /*has_budget=*/false);
  std::vector<std::uint64_t> sizes;
  flags.list("--state", "SIZE", "What a survivor that has fallen behind receives in each reset (default 0)",
             [&](const std::string& text) { sizes.push_back(parse_size(text)); });
  flags.value("--peer", "NAME=COMMAND",
              "One more: a program that starts its own ranks, and recovers in its own way",
              [&](const std::string& text) { resets.peers.push_back(reset_peer_in(text)); });
  flags.either("--buffers-on", resets.on_device, {"host", false}, {"device", true},
               "Where the state lies; on the device it is ResNet-50's tensors, unless --state is given");
  flags.parse({arguments.begin() + 1, arguments.end()});
  given.settle();
  resets.comparison = given.comparison;
  if (sizes.empty()) sizes = {0};
  if (given.common.rank_counts.empty()) given.common.rank_counts = {given.common.ranks};
  std::vector<bench::ResetComparison> all;
  for (const int ranks : given.common.rank_counts) {
    for (const std::uint64_t bytes : sizes) {
      resets.comparison.ranks = ranks;
      resets.state_bytes = bytes;
      all.emplace_back(resets).validate();
    }
  }
  return all;
}

}  // namespace

Status bench_reset_command(const Arguments& arguments) {
  ComparisonFlags given;
  std::vector<bench::ResetComparison> all = parse_resets(arguments, given);
  RunFolder run("bench", arguments, given.common);
  Progress progress;
  given.announce(run, progress);
  std::vector<bench::MethodResult> methods;
  for (bench::ResetComparison& resets : all) {
    if (bench::was_interrupted(methods)) break;
    resets.comparison.on_progress = given.comparison.on_progress;
    const bench::ResetResults results = bench::run_resets(resets, run.sink());
    if (all.size() > 1) {
      progress.print(fmt::format("\n== {} with {} of state", counted(resets.comparison.ranks, "rank"),
                                 format_size(resets.state_bytes)));
    }
    for (const std::string& line : bench::reset_table(results)) progress.print(line);
    methods.insert(methods.end(), results.methods.begin(), results.methods.end());
  }
  return finish_comparison(methods, {"recovery"}, run, progress);
}

}  // namespace lockstep::cli
