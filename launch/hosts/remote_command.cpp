#include "launch/hosts/remote_command.hpp"

#include <utility>

#include "launch/hosts/scheduler.hpp"
#include "launch/hosts/slurm_step.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

constexpr std::string_view host_mark = "{host}";
constexpr std::string_view command_mark = "{command}";

/// Quotes and backslashes, and no expansion. wordexp() would expand variables, and refuses braces.
std::vector<std::string> words_of_template(std::string_view text) {
  std::vector<std::string> words;
  bool is_between = true;
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (quote == 0 && std::isspace(static_cast<unsigned char>(c)) != 0) {
      is_between = true;
      continue;
    }
    if (std::exchange(is_between, false)) words.emplace_back();
    if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c == '\\' && quote != '\'' && at + 1 < text.size() ? text[++at] : c;
    }
  }
  if (quote != 0) refuse("the launcher's template has a {} that is never closed", quote);
  return words;
}

std::string fill_in(std::string_view word, const std::string& host, const std::string& command) {
  std::string filled;
  while (!word.empty()) {
    if (word.starts_with(host_mark)) {
      filled += host;
      word.remove_prefix(host_mark.size());
    } else if (word.starts_with(command_mark)) {
      filled += command;
      word.remove_prefix(command_mark.size());
    } else {
      filled += word.front();
      word.remove_prefix(1);
    }
  }
  return filled;
}

}  // namespace

std::vector<std::string> remote_command(std::string_view launcher, const std::string& host,
                                        const std::vector<std::string>& command) {
  if (launcher.find(host_mark) == std::string_view::npos)
    refuse("the launcher's template needs {0} for the host's name, as in 'ssh -p 2222 {0}'", host_mark);
  const std::string quoted = shell_command(command);
  std::vector<std::string> words =
      words_of_template(launcher == srun_launcher ? srun_launcher_for(host) : std::string(launcher));
  for (std::string& word : words) word = fill_in(word, host, quoted);
  if (launcher.find(command_mark) != std::string_view::npos) return words;
  if (words.front() == "ssh" || words.front().ends_with("/ssh")) {
    words.push_back(quoted);
  } else if (launcher == srun_launcher) {
    return step_with_whole_share(words, host, command);
  } else {
    words.insert(words.end(), command.begin(), command.end());
  }
  return words;
}

}  // namespace lockstep::launch
