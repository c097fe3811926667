#include "launch/process/environment.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "lib/fail.hpp"

namespace lockstep::launch {

std::vector<std::string> environment_with(const Variables& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  const auto unset = [&entries](const std::string& name) {
    std::erase_if(entries,
                  [start = name + "="](const std::string& entry) { return entry.starts_with(start); });
  };
  for (const char* name : {"LOCKSTEP_RANK", "LOCKSTEP_PLUGIN_RANK", replies_variable, positions_variable,
                           spool_variable, shim_variable})
    unset(name);
  for (const auto& [name, value] : changes) {
    unset(name);
    entries.push_back(fmt::format("{}={}", name, value));
  }
  return entries;
}

Variables variables_of(const Options& options) {
  Variables variables{
      {"LOCKSTEP_METHOD", options.method},
      {"LOCKSTEP_TIMEOUT", options.timeout ? fmt::format("{}", options.timeout->count()) : ""},
      {"LOCKSTEP_ADDRESS", options.address},
      {"LOCKSTEP_PLUGIN", options.plugin},
      {"LOCKSTEP_LIBRARY", options.library},
      {"LOCKSTEP_HOST", options.host},
      {"LOCKSTEP_TUNING", options.tuning}};
  std::erase_if(variables, [](const auto& variable) { return variable.second.empty(); });
  return variables;
}

std::string path_of(int fd) { return fmt::format("/proc/{}/fd/{}", getpid(), fd); }

Descriptor file_in_memory(const char* name, std::string_view text) {
  Descriptor file(memfd_create(name, MFD_CLOEXEC));
  if (!file || !write_fully(file.get(), text)) fail_system(fmt::format("write {} to memory", name));
  return file;
}

}  // namespace lockstep::launch
