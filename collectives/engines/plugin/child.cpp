#include "collectives/engines/plugin/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"

namespace lockstep {
namespace {

constexpr char end_of_answer = '\0';

[[noreturn]] void be_child(const std::function<std::string()>& answer, int writer, pid_t parent) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  dup2(nowhere, STDOUT_FILENO);
  dup2(nowhere, STDERR_FILENO);
  _exit(write_fully(writer, answer() + end_of_answer) ? 0 : 1);
}

std::string read_answer(int reader, const Deadline& deadline) {
  std::string text;
  std::array<char, 4096> block{};
  while (!text.ends_with(end_of_answer) && wait_until_ready(reader, POLLIN, deadline)) {
    const ssize_t bytes = read(reader, block.data(), block.size());
    if (bytes == 0 || (bytes < 0 && errno != EINTR)) break;
    if (bytes > 0) text.append(block.data(), static_cast<std::size_t>(bytes));
  }
  return text;
}

}  // namespace

std::string ask_child(const std::function<std::string()>& answer, const Deadline& deadline) {
  Pipe pipe = Pipe::open();
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) fail_system("start a process");
  if (child == 0) be_child(answer, pipe.writer.get(), parent);
  pipe.writer = {};

  std::string text = read_answer(pipe.reader.get(), deadline);
  kill(child, SIGKILL);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;

  if (text.ends_with(end_of_answer)) return text.substr(0, text.size() - 1);
  if (deadline.passed()) fail(ErrorCode::unsupported, "loading it took more than {:g} s", deadline.seconds());
  if (WIFSIGNALED(status))
    fail(ErrorCode::unsupported, "loading it crashed: {}", strsignal(WTERMSIG(status)));
  fail(ErrorCode::unsupported, "loading it ended the process with status {}", WEXITSTATUS(status));
}

}  // namespace lockstep
