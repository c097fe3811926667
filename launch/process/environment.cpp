#include "launch/process/environment.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "lib/fail.hpp"

namespace lockstep::launch {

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
