// lockstep check: holds methods to an independent reference.

#include "suites/conformance/check.hpp"

#include <algorithm>

#include "cli/commands/commands.hpp"
#include "cli/support/common_flags.hpp"
#include "cli/support/host_flags.hpp"
#include "cli/support/host_survey.hpp"
#include "cli/support/known_bug_flags.hpp"
#include "cli/support/progress.hpp"
#include "cli/support/run_folder.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "suites/conformance/verdicts.hpp"

namespace lockstep::cli {
namespace {

using namespace conformance;

struct Request {
  CommonFlags common;
  CheckSettings settings;
  std::vector<std::string> required;
  std::optional<Seconds> soak;
  KnownBugFlags known;
};

Seconds parse_budget(const std::string& text) {
  const Seconds budget = parse_duration(text);
  if (budget > Seconds(600)) refuse("give at most 600 s, not '{}'; --soak goes on for longer", text);
  return budget;
}

int parse_ranks(const std::string& text) {
  const auto ranks = to_integer(text);
  if (!ranks || *ranks < 1 || *ranks > max_ranks)
    refuse("give whole numbers from 1 to {}, not '{}'", max_ranks, text);
  return static_cast<int>(*ranks);
}

std::size_t parse_count(const std::string& text) {
  const std::uint64_t count = parse_size(text);
  if (count > max_count) refuse("give a count of at most {}, not '{}'", max_count, text);
  return count;
}

template <class T, class Parse>
Flags::Reader adding_to(std::vector<T>& list, Parse parse) {
  return [&list, parse](const std::string& text) {
    if (text != "all" && std::ranges::count(list, parse(text)) == 0) list.push_back(parse(text));
  };
}

void add_scope_flags(Flags& flags, Scope& scope) {
  flags.list("--ranks", "N", "Rank counts (default: 2,3,4,1,5,8, or the hosts' slots)",
             adding_to(scope.ranks, parse_ranks));
  flags.list("--collective", "COLLECTIVE", "Only these collectives",
             adding_to(scope.collectives, parse_collective));
  flags.list("--dtype", "TYPE", "Only these types", adding_to(scope.types, parse_data_type));
  flags.list("--op", "OP", "Only reductions with these ops", adding_to(scope.ops, parse_op));
  flags.list("--count", "N", "Only these counts of elements in a block",
             adding_to(scope.counts, parse_count));
  flags.integer("--seed", scope.seed, 0, Flags::unlimited, "Picks the sample");
  flags.value("--budget", "SECONDS",
              fmt::format("The sample's size, as its estimated time on two cores (default {:g} s a method)",
                          default_budget.count()),
              [&scope](const std::string& text) { scope.budget = parse_budget(text); });
  flags.toggle("--full", scope.full, "Every combination at every edge size, and counts past 2^31");
}

void refuse_contradictions(const Flags& flags, const Request& request) {
  const Scope& scope = request.settings.scope;
  for (const char* flag :
       {"--ranks", "--collective", "--dtype", "--op", "--count", "--seed", "--budget", "--full"}) {
    if (flags.given("--case") && flags.given(flag))
      refuse("--case says everything about its calls; drop {}", flag);
  }
  for (const Collective collective : all_collectives) {
    for (const DataType type : all_data_types) {
      for (const Op op : all_ops) {
        if (applies_to(op, type) && scope.includes(Combination{collective, type, "", op})) return;
      }
    }
  }
  refuse(
      "no call fits those flags: only all_reduce, reduce and reduce_scatter take an op, the bitwise ops take "
      "integers only, and barrier takes no type or count");
}

Request parse(const Arguments& arguments) {
  Request request;
  CheckSettings& settings = request.settings;
  settings.scope.ranks.clear();
  request.common.options.timeout = default_call_timeout;

  Flags flags("lockstep check", "Holds each method's collectives to an independent reference.");
  request.common.add_methods(flags, "The methods to check (default: each engine's own; with --full, all)");
  request.common.add_plugin(flags);
  add_scope_flags(flags, settings.scope);
  flags.value("--case", "CASE", "Only this case, as a finding spells it", [&](const std::string& text) {
    settings.cases.push_back(parse_case(text));
    settings.cases.back().locate = true;
  });
  flags.value("--soak", "SECONDS", "Repeat with new seeds for this long, or until something fails",
              [&](const std::string& text) { request.soak = parse_duration(text); });
  request.known.add(flags);
  flags.list("--require", "METHOD", "Check these too, and fail if one is unavailable",
             [&](const std::string& name) { request.required.push_back(name); });
  request.common.add_timeout(flags);
  request.common.add_out(flags);
  flags.parse(arguments);
  settings.known = request.known.bugs;

  std::vector<int>& ranks = settings.scope.ranks;
  if (ranks.empty())
    ranks = request.common.cluster.hosts.empty() ? Scope{}.ranks : std::vector{request.common.ranks};
  request.common.ranks = std::ranges::max(ranks);
  require_launchers_size(request.common);
  if (!flags.given("--timeout")) request.common.options.timeout.reset();
  refuse_contradictions(flags, request);
  return request;
}

/// The budget is an estimate, and a library or a network may be far slower than any that it was made for.
std::optional<Seconds> time_limit_of(const CheckSettings& settings) {
  if (settings.scope.full || !settings.cases.empty()) return std::nullopt;
  return std::max(4 * settings.scope.budget, Seconds(60));
}

std::vector<Method> methods_of(const Request& request) {
  std::vector<Method> methods = request.common.chosen_methods(request.settings.scope.full);
  for (const std::string& name : request.required) {
    Options options = request.common.options;
    options.method = name;
    if (std::ranges::count(methods, name, &Method::name) == 0) methods.push_back(find_method(options));
  }
  return methods;
}

/// Keeps the methods that are available. Returns the status that the others' absence gives.
Status drop_unavailable(std::vector<Method>& methods, const std::vector<Availability>& found,
                        const Request& request, RunFolder& run) {
  Status status = Status::ok;
  std::vector<Method> available;
  for (std::size_t i = 0; i < methods.size(); ++i) {
    const std::string& name = methods[i].name;
    run.describe(methods[i], found[i]);
    if (found[i].available) {
      available.push_back(methods[i]);
    } else if (std::ranges::count(request.required, name) > 0) {
      fmt::print("{}: FAIL, required but unavailable: {}\n", printable(name), printable(found[i].reason));
      run.failure("check", name, "required but unavailable: " + found[i].reason);
      status = Status::failed;
    } else {
      fmt::print("{}: unavailable: {}\n", printable(name), printable(found[i].reason));
      run.not_tested("check", name, found[i].reason);
      if (status == Status::ok && request.common.names_methods()) status = Status::unavailable;
    }
  }
  methods = available;
  return status;
}

}  // namespace

Status check_command(const Arguments& arguments) {
  Request request = parse(arguments);
  std::vector<Method> methods = methods_of(request);
  std::vector<Availability> found;
  for (const Method& method : methods)
    found.push_back(probe_for_job(method, request.common.options_for(method), request.common.ranks,
                                  request.common.cluster));
  RunFolder run("check", arguments, request.common.out);
  require_hosts(run, request.common);
  const Status absence = drop_unavailable(methods, found, request, run);

  Progress progress;
  CheckSettings& settings = request.settings;
  settings.cluster = request.common.cluster;
  settings.on_progress = [&](const std::string& line) { progress.show(line); };
  const Deadline soak(request.soak.value_or(Seconds(0)));
  const bool strict = request.known.strict;
  Verdicts verdicts;
  bool checked = false;
  for (bool first = true; first || (checked && verdicts.failed().empty() && !soak.passed());
       first = false, ++settings.scope.seed) {
    for (const Method& method : methods) {
      settings.time_limit = first ? time_limit_of(settings) : soak.left();
      settings.options = request.common.options_for(method);
      const CheckResult result = check_method(settings, run.sink());
      if (result.cases > 0 || first) progress.print(summary_of(result, strict));
      if (result.interrupted || RunFolder::was_interrupted()) return run.finish(Status::failed, true);
      if (result.passed() && !result.passed(strict)) run.failure("check", method.name, vanished_bug_failure);
      checked = checked || result.cases > 0;
      // A method that supports nothing in the scope fails only if it was asked for.
      if (result.cases == 0 && !(first && request.common.names_methods())) continue;
      if (result.cases == 0) run.failure("check", method.name, "nothing was checked");
      verdicts.add(result, strict);
    }
  }
  const std::vector<std::string> failed = verdicts.failed();
  const Status status = !failed.empty() || (!checked && absence == Status::ok) ? Status::failed : absence;
  for (const std::string& line : verdicts.lines(status != Status::ok)) progress.print(line);
  if (!failed.empty()) progress.print("FAIL: " + join(failed, ", "));
  progress.print("Results are in " + run.folder());
  return run.finish(status);
}

}  // namespace lockstep::cli
