#include <fmt/core.h>

#include <algorithm>

#include "cli/commands/commands.hpp"
#include "cli/support/common_flags.hpp"
#include "cli/support/print.hpp"
#include "cli/support/run_folder.hpp"

namespace lockstep::cli {
namespace {

std::string describe_library(const Availability& found) {
  if (!found.available) return "unavailable: " + found.reason;
  const std::string library = fmt::format("{} {}", found.library, found.version);
  const std::string launcher = found.launcher.empty() ? "" : ", started by " + found.launcher;
  return fmt::format("{:18} {}{}", library, found.path, launcher);
}

}  // namespace

Status methods_command(const Arguments& arguments) {
  Flags flags("lockstep methods",
              "Lists the methods, the library that each one loads, and why one is unavailable.");
  CommonFlags common;
  common.add_methods(flags, "List only these, and exit 77 if one is unavailable");
  common.add_plugin(flags);
  flags.text("--out", common.out, "DIR", "Also write the list to DIR/results.jsonl");
  flags.parse(arguments);

  std::vector<Candidate> methods;
  if (!common.methods.empty()) {
    methods = common.chosen_methods();
  } else {
    for (const Method& method : all_methods(common.options))
      methods.push_back({common.variant_of(method.name), method});
  }
  std::size_t width = 0;
  const Candidate* previous = nullptr;
  for (Candidate& one : methods) {
    const bool same_library = previous != nullptr && one.method.engine == previous->method.engine &&
                              one.options.library == previous->options.library;
    one.library = same_library ? previous->library : probe(one.method, one.options);
    width = std::max(width, one.name.size());
    previous = &one;
  }

  std::optional<RunFolder> run;
  if (!common.out.empty()) run.emplace("methods", arguments, common);
  bool satisfied = true;
  for (const Candidate& one : methods) {
    print_line(fmt::format("{:{}}  {}", one.name, width, describe_library(one.library)));
    if (run) run->describe(one);
    satisfied = satisfied && (one.library.available || !one.is_named);
  }
  const Status status = satisfied ? Status::ok : Status::unavailable;
  return run ? run->finish(status) : status;
}

}  // namespace lockstep::cli
