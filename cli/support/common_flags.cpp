#include "cli/support/common_flags.hpp"

#include <algorithm>
#include <filesystem>

#include "lib/deadline.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {
namespace {

/// Absolute, because ranks and the dynamic loader would look for a bare name elsewhere.
std::string existing_path(const std::string& given) {
  std::error_code error;
  if (!std::filesystem::exists(given, error)) refuse("'{}' does not exist", given);
  return std::filesystem::absolute(given);
}

}  // namespace

void CommonFlags::add_job(Flags& flags) {
  flags.integer("--ranks", ranks, 1, max_ranks, "Number of ranks");
  flags.value("--timeout", "SECONDS",
              fmt::format("Bounds each wait, not the run (default {:g})",
                          options.timeout.value_or(default_timeout).count()),
              [this](const std::string& given) {
                const auto seconds = to_number(given);
                if (!seconds || *seconds <= 0) refuse("give a number of seconds above 0, not '{}'", given);
                options.timeout = Seconds(*seconds);
              });
}

void CommonFlags::add_plugin(Flags& flags) {
  flags.value("--plugin", "FILE.so", "A plug-in of your own, whose engine becomes the default method",
              [this](const std::string& given) { options.plugin = existing_path(given); });
  flags.value("--library", "PATH", "Another build of the method's vendor library: its file, or its prefix",
              [this](const std::string& given) { options.library = existing_path(given); });
}

void CommonFlags::add_method(Flags& flags) {
  flags.text("--method", options.method, "METHOD", "engine[:algorithm]; `lockstep methods` lists them");
}

void CommonFlags::add_methods(Flags& flags, const std::string& help) {
  flags.list("--method", "METHOD", help, [this](const std::string& given) {
    if (std::count(methods.begin(), methods.end(), given) == 0) methods.push_back(given);
  });
}

void CommonFlags::add_out(Flags& flags) {
  flags.text("--out", out, "DIR", "Folder for the results (default: a new one under lockstep-results/)");
}

}  // namespace lockstep::cli
