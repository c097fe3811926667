#include "bench/reset/resets.hpp"
#include "cli/bench/comparison_flags.hpp"
#include "cli/bench/finish_comparison.hpp"
#include "cli/commands/commands.hpp"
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

}  // namespace

Status bench_reset_command(const Arguments& arguments) {
  Flags flags("lockstep bench reset",
              "Kills a rank in each launch, and times how soon the others are back at work.");
  bench::ResetComparison resets;
  ComparisonFlags given;
  std::string place = "host";
  given.common.ranks = 4;
  given.common.is_for_one_host = true;
  given.comparison.launches = 21;
  given.comparison.pin = false;
  given.add(flags, /*has_budget=*/false);
  flags.value("--state", "SIZE", "What a survivor that has fallen behind receives in each reset (default 0)",
              [&](const std::string& size) { resets.state_bytes = parse_size(size); });
  flags.value("--peer", "NAME=COMMAND",
              "One more: a program that starts its own ranks, and recovers in its own way",
              [&](const std::string& text) { resets.peers.push_back(reset_peer_in(text)); });
  flags.choice("--buffers-on", place, {"host", "device"},
               "Where the state lies; on the device it is ResNet-50's tensors, unless --state is given");
  flags.parse(arguments);
  resets.on_device = place == "device";
  given.settle();
  resets.comparison = given.comparison;
  resets.validate();

  Arguments words = arguments;
  words.insert(words.begin(), "reset");
  RunFolder run("bench", words, given.common.out, given.common.cluster, given.common.expect);
  Progress progress;
  given.announce(run, progress);
  resets.comparison.on_progress = given.comparison.on_progress;
  const bench::ResetResults results = bench::run_resets(resets, run.sink());
  for (const std::string& line : bench::reset_table(results)) progress.print(line);
  return finish_comparison(results.methods, {"recovery"}, run, progress);
}

}  // namespace lockstep::cli
