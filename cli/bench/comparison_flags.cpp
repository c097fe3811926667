#include "cli/bench/comparison_flags.hpp"

#include "bench/timing/problems.hpp"
#include "lib/counted.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {
namespace {

constexpr std::string_view variant_form = "NAME=METHOD[@LIBRARY][;VARIABLE=VALUE]...";

std::pair<std::string, std::string> assignment_in(std::string_view text) {
  text = trim(text);
  const std::size_t sign = text.find('=');
  if (sign == 0 || sign == std::string::npos) refuse("--variant: '{}' does not fit {}", text, variant_form);
  return {std::string(text.substr(0, sign)), std::string(text.substr(sign + 1))};
}

std::string pinning_of(const bench::Comparison& comparison) {
  std::vector<std::string> unpinned;
  for (const bench::MethodVariant& method : comparison.methods) {
    if (!comparison.pins(method)) unpinned.push_back(method.name);
  }
  if (unpinned.size() == comparison.methods.size()) return "not pinned";
  return unpinned.empty() ? "pinned" : "pinned except for " + join(unpinned, ", ");
}

}  // namespace

void ComparisonFlags::add(Flags& flags, bool has_budget) {
  common.add_job(flags);
  common.add_methods(
      flags, "The first is compared with the others; METHOD@LIBRARY takes another build (default shm)");
  flags.value("--variant", "TEXT", fmt::format("One more, with settings of its own: {}", variant_form),
              [this](const std::string& given) { variants_.push_back(given); });
  common.add_plugin(flags);
  common.add_out(flags);
  common.add_expect(flags);
  flags.integer("-N,--run_cycles,--launches", comparison.launches, 1, 1000,
                "Launches of each method, in turns");
  if (has_budget)
    flags.seconds("--time", comparison.budget, "The time for each figure, over all its launches");
  flags.after_parsing([&flags] {
    if (flags.given("-n") && flags.given("--time"))
      refuse("give the iterations (-n) or the --time, not both");
  });
}

void ComparisonFlags::add_method(bench::MethodVariant variant, const std::string& method_at_library) {
  const std::size_t at = method_at_library.find('@');
  variant.options = common.options_for({.name = method_at_library.substr(0, at)});
  if (at != std::string::npos) variant.options.library = existing_path(method_at_library.substr(at + 1));
  const Method method = find_method(variant.options);
  if (method.name.empty()) refuse("'{}' names no method; `lockstep methods` lists them", method_at_library);
  if (at != std::string::npos && method.plugin.empty())
    refuse("{} is built in, and loads no library", method.name);
  if (variant.name.empty()) variant.name = method.name;
  for (const bench::MethodVariant& earlier : comparison.methods) {
    if (earlier.name == variant.name)
      refuse("'{}' is named twice; give each --variant a name of its own", earlier.name);
  }
  libraries_.push_back(probe_for_job(method, variant.options, common.ranks, common.cluster));
  comparison.methods.push_back(variant);
}

void ComparisonFlags::settle() {
  comparison.ranks = common.ranks;
  for (const std::string& method : common.methods) add_method({.name = method}, method);
  for (const std::string& text : variants_) {
    const std::size_t end = std::min(text.find(';'), text.size());
    const auto [name, method] = assignment_in(text.substr(0, end));
    bench::MethodVariant variant{.name = name};
    for (const std::string& part : split(text.substr(end), ';'))
      variant.variables.push_back(assignment_in(part));
    add_method(variant, method);
  }
  if (comparison.methods.empty())
    add_method({}, common.options.plugin.empty() ? common.default_method() : "");
  for (std::size_t i = 0; i < libraries_.size(); ++i)
    require_available(comparison.methods[i].name, libraries_[i]);
}

void ComparisonFlags::announce(RunFolder& run, Progress& progress) {
  run.require_hosts(common);
  comparison.cluster = common.cluster;
  for (std::size_t i = 0; i < libraries_.size(); ++i) {
    const std::string& name = comparison.methods[i].name;
    run.describe({.name = name}, libraries_[i]);
    progress.print(
        fmt::format("{}: {} {}, {}", name, libraries_[i].library, libraries_[i].version, libraries_[i].path));
  }
  const bool crowded = comparison.ranks > usable_cores();
  const std::string where = common.cluster.needs_agents(comparison.ranks)
                                ? counted(common.cluster.hosts.size(), "host")
                                : fmt::format("{}, {}", counted(usable_cores(), "core"),
                                              crowded ? "OVERSUBSCRIBED" : pinning_of(comparison));
  progress.print(fmt::format("{} on {}; the median of {}", counted(comparison.ranks, "rank"), where,
                             counted(comparison.launches, "launch")));
  comparison.on_progress = [&progress](const std::string& text) { progress.show(text); };
}

Status finish_comparison(std::span<const bench::MethodResult> methods, const std::vector<std::string>& labels,
                         RunFolder& run, Progress& progress) {
  bool timed = false;
  bool failed = false;
  for (const bench::MethodResult& method : methods) {
    const bench::Problems problems = problems_of(method, labels);
    for (const std::string& reason : problems.left_out) {
      run.not_tested("bench", method.name, reason);
      progress.warn(fmt::format("{}: not timed: {}", method.name, reason));
    }
    for (const std::string& failure : problems.failures) {
      run.failure("bench", method.name, failure);
      progress.warn(fmt::format("{}: FAILED: {}", method.name, failure));
      failed = true;
    }
    for (const bench::Series& series : method.cases) timed = timed || series.has_figure();
  }
  const bool interrupted = bench::was_interrupted(methods);
  if (!interrupted && !run.meets_expectations(progress)) failed = true;
  progress.print("\nResults are in " + run.folder());
  if (failed) return run.finish(Status::failed, interrupted);
  return run.finish(timed ? Status::ok : Status::unavailable);
}

}  // namespace lockstep::cli
