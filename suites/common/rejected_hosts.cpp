#include "suites/common/rejected_hosts.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "lib/os/descriptor.hpp"
#include "lib/text.hpp"

namespace lockstep {

std::string list_faults(const links::Result& result, std::string_view separator) {
  constexpr std::size_t most_listed = 40;
  std::string text;
  for (std::size_t i = 0; i < std::min(result.faults.size(), most_listed); ++i)
    text.append(separator).append(result.faults[i]);
  if (result.faults.size() > most_listed)
    text += fmt::format("{}and {} more in the results", separator, result.faults.size() - most_listed);
  return text;
}

std::string write_rejected_hosts(const std::string& folder, const std::set<std::string>& hosts) {
  const std::string path = (std::filesystem::absolute(folder) / "rejected-hosts.txt").lexically_normal();
  std::vector<std::string> names;
  // A scheduler knows no "user@".
  for (const std::string& host : hosts) names.push_back(host.substr(host.rfind('@') + 1));
  replace_file(path, hosts.empty() ? "" : join(names, ",") + '\n');
  if (hosts.empty()) return {};
  return "To keep jobs off the rejected hosts: " + shell_command({"srun", "--exclude", path});
}

}  // namespace lockstep
