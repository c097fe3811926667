#pragma once

#include <string>
#include <vector>

namespace lockstep::launch {

/// It must not ask for a password, since nobody could answer.
inline constexpr const char* ssh_launcher = "ssh -T -o BatchMode=yes {host} {command}";

/// The words that start `command` on a host. The template is split as a shell would split it, but no shell
/// runs it. "{host}" becomes the name, and "{command}" the command quoted for a remote shell. Without the
/// latter the command's words follow, quoted only if the program is ssh. Refuses a template with no "{host}".
std::vector<std::string> remote_command(std::string_view launcher, const std::string& host,
                                        const std::vector<std::string>& command);

}  // namespace lockstep::launch
