#include "cli/support/common_flags.hpp"

#include <algorithm>
#include <filesystem>

#include "cli/support/host_flags.hpp"
#include "cli/support/python.hpp"
#include "lib/deadline.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {

std::string existing_path(const std::string& given) {
  std::error_code error;
  if (!std::filesystem::exists(given, error)) refuse("'{}' does not exist", given);
  return std::filesystem::absolute(given);
}

void CommonFlags::add_job(Flags& flags) {
  flags.integer("--ranks", ranks, 1, max_ranks, "Number of ranks");
  add_timeout(flags);
  flags.after_parsing([this] { require_launchers_size(*this); });
}

void CommonFlags::add_timeout(Flags& flags) {
  const auto read = [this](const std::string& given) { options.timeout = parse_duration(given); };
  flags.value("--timeout", "SECONDS", "Bounds each wait, not the run", read,
              fmt::format("{:g}", options.timeout.value_or(default_timeout).count()));
  is_for_one_host ? flags.after_parsing(refuse_other_launchers) : add_host_flags(flags, *this);
}

void CommonFlags::add_plugin(Flags& flags) {
  flags.value("--plugin", "FILE.so", "A plug-in of your own, whose engine becomes the default method",
              [this](const std::string& given) { options.plugin = existing_path(given); });
  flags.value("--library", "PATH", "Another build of the method's vendor library: its file, or its prefix",
              [this](const std::string& given) { options.library = existing_path(given); });
}

void CommonFlags::add_method(Flags& flags) {
  flags.text("--method", options.method, "METHOD",
             "The method; `lockstep methods` shows which are available");
}

void CommonFlags::add_methods(Flags& flags, const std::string& help) {
  flags.list("--method", "METHOD", help, [this](const std::string& given) {
    if (std::count(methods.begin(), methods.end(), given) == 0) methods.push_back(given);
  });
}

void CommonFlags::add_out(Flags& flags) {
  flags.text("--out", out, "DIR", "Folder for the results (default: a new one under lockstep-results/)");
}

void CommonFlags::add_expect(Flags& flags) {
  flags.value("--expect", "FILE", "Also fail if the run misses these acceptance figures",
              [this](const std::string& given) {
                expect = existing_path(given);
                const PythonResult checked = run_python("expect", {expect, "--list-allowed"});
                constexpr std::string_view prefix = "lockstep: ";
                if (checked.status != Status::ok)
                  refuse("{}", checked.output.substr(checked.output.starts_with(prefix) ? prefix.size() : 0));
                // Python's own warnings may be among the lines.
                constexpr std::string_view mark = "allow ";
                allowed_by_expectations.clear();
                for (const std::string& line : split(checked.output, '\n')) {
                  if (line.starts_with(mark)) allowed_by_expectations.push_back(line.substr(mark.size()));
                }
              });
}

}  // namespace lockstep::cli
