#include "launch/process/signals.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>

#include "lib/fail.hpp"

namespace lockstep::launch {
namespace {

std::atomic<int> bell = -1;
std::atomic<int> request = 0;
/// The first request to end since a HeldSignals was made: 0 for none, and -1 without such an object.
std::atomic<int> held = -1;

void hold(int number) {
  int none = 0;
  held.compare_exchange_strong(none, number);
}

void note(int number) {
  const int saved = errno;
  if (number != SIGCHLD) request = number;
  if (number != SIGCHLD) hold(number);
  [[maybe_unused]] const ssize_t written = write(bell, "!", 1);  // A full pipe is readable already.
  errno = saved;
}

}  // namespace

Signals::Signals() {
  fcntl(pipe_.reader.get(), F_SETFL, O_NONBLOCK);
  fcntl(pipe_.writer.get(), F_SETFL, O_NONBLOCK);
  bell = pipe_.writer.get();
  request = 0;
  for (std::size_t i = 0; i < handled.size(); ++i) {
    sigaction(handled[i], nullptr, &previous_[i]);
    const bool under_nohup = handled[i] == SIGHUP && previous_[i].sa_handler == SIG_IGN;
    struct sigaction action {};
    action.sa_handler = under_nohup || handled[i] == SIGPIPE ? SIG_IGN : note;
    action.sa_flags = SA_RESTART;
    sigaction(handled[i], &action, nullptr);
  }
  if (held > 0) note(held);
}

Signals::~Signals() {
  for (std::size_t i = 0; i < handled.size(); ++i) sigaction(handled[i], &previous_[i], nullptr);
}

int Signals::take() {
  std::array<char, 256> rings{};
  while (read(pipe_.reader.get(), rings.data(), rings.size()) > 0) {
  }
  stop_requests_.obey();
  return request.exchange(0);
}

HeldSignals::HeldSignals() {
  held = 0;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    sigaction(requests[i], nullptr, &previous_[i]);
    if (requests[i] == SIGHUP && previous_[i].sa_handler == SIG_IGN) continue;
    struct sigaction action {};
    action.sa_handler = hold;
    action.sa_flags = SA_RESTART;
    sigaction(requests[i], &action, nullptr);
  }
}

HeldSignals::~HeldSignals() {
  for (std::size_t i = 0; i < requests.size(); ++i) sigaction(requests[i], &previous_[i], nullptr);
  held = -1;
}

bool HeldSignals::any() { return held > 0; }

std::string signal_name(int number) {
  // sigabbrev_np is too new for the C libraries of many clusters.
  constexpr std::array<std::pair<int, std::string_view>, 19> names{{
      {SIGHUP, "HUP"},   {SIGINT, "INT"},   {SIGQUIT, "QUIT"}, {SIGILL, "ILL"},   {SIGTRAP, "TRAP"},
      {SIGABRT, "ABRT"}, {SIGBUS, "BUS"},   {SIGFPE, "FPE"},   {SIGKILL, "KILL"}, {SIGUSR1, "USR1"},
      {SIGSEGV, "SEGV"}, {SIGUSR2, "USR2"}, {SIGPIPE, "PIPE"}, {SIGALRM, "ALRM"}, {SIGTERM, "TERM"},
      {SIGXCPU, "XCPU"}, {SIGXFSZ, "XFSZ"}, {SIGSYS, "SYS"},   {SIGIO, "IO"},
  }};
  for (const auto& [known, name] : names) {
    if (known == number) return fmt::format("SIG{}", name);
  }
  return fmt::format("signal {}", number);
}

}  // namespace lockstep::launch
