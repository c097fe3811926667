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

  const std::vector<Method> methods =
      common.methods.empty() ? all_methods(common.options) : common.chosen_methods();
  std::vector<Availability> found;
  std::size_t width = 0;
  for (std::size_t i = 0; i < methods.size(); ++i) {
    const bool same_library = i > 0 && methods[i].engine == methods[i - 1].engine;
    found.push_back(same_library ? found.back() : probe(methods[i], common.options_for(methods[i])));
    width = std::max(width, methods[i].name.size());
  }

  std::optional<RunFolder> run;
  if (!common.out.empty()) run.emplace("methods", arguments, common);
  for (std::size_t i = 0; i < methods.size(); ++i) {
    print_line(fmt::format("{:{}}  {}", methods[i].name, width, describe_library(found[i])));
    if (run) run->describe(methods[i], found[i]);
  }
  const bool satisfied = common.methods.empty() || std::ranges::all_of(found, &Availability::available);
  const Status status = satisfied ? Status::ok : Status::unavailable;
  return run ? run->finish(status) : status;
}

}  // namespace lockstep::cli
