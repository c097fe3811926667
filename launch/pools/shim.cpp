#include "launch/pools/shim.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>

#include "collectives/communicator/foreign_launch.hpp"
#include "launch/messages/encoding.hpp"
#include "launch/process/event_loop.hpp"
#include "launch/process/pause.hpp"
#include "launch/process/process.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

constexpr Seconds time_for_hydra_to_notice{5};
/// Nothing tells a process that a pipe has become empty, so it looks this often.
constexpr Seconds gap_in_pause{0.05};

Descriptor open_pool_file(const std::string& path, int flags) {
  Descriptor file(open(path.c_str(), flags | O_NOCTTY | O_CLOEXEC));
  if (!file) fail_system("reach the launcher, which must be on this host");
  return file;
}

void enter_folder(const std::string& path) {
  std::error_code error;
  const std::string folder = std::filesystem::read_symlink(path, error);
  if (!error && !std::filesystem::equivalent(path, ".", error) && chdir(path.c_str()) == 0)
    setenv("PWD", folder.c_str(), 1);
}

/// Runs one rank, joined straight to the pipes of the pool on this host, and tells the pool what becomes of
/// it.
class Shim {
 public:
  explicit Shim(ShimSetup setup) : setup_(std::move(setup)) {
    try {
      enter_folder(fmt::format("/proc/{}/cwd", setup_.pool_pid));
      start_rank();
    } catch (const Error& error) {
      send(PoolLost{std::string(error.what()).substr(0, 1000)});
    }
  }

  /// Leaving makes the vendor's launcher kill the other ranks, unless ours has succeeded. So after a
  /// failure we stay until one of the two launchers ends us. In an elastic job our leaving is
  /// how the other ranks' library learns of the death.
  void run() {
    for (bool is_terminated = false;;) {
      const Wakeup wakeup =
          loop_.poll({{terminate_pipe_.get(), static_cast<short>(is_terminated ? 0 : POLLIN), 0},
                      {pause_ ? -1 : pause_pipe_.get(), POLLIN, 0}},
                     pause_ ? gap_in_pause : Deadline::longest);
      follow_pause_pipe();
      if (process_) report_changes(wakeup);
      const int events = wakeup.events_of(terminate_pipe_.get());
      if ((events & POLLIN) != 0) {
        is_terminated = true;
        if (process_) process_->signal(SIGTERM);
      }
      const std::optional<int> status = process_ ? process_->status() : std::nullopt;
      if (wakeup.signal != 0 || (events & POLLHUP) != 0 || (status && setup_.is_elastic)) return;
      if (status == 0 && !is_terminated) return let_hydra_notice();
    }
  }

 private:
  [[nodiscard]] Descriptor open_pipe_of_pool(int fd, int flags) const {
    return open_pool_file(fmt::format("/proc/{}/fd/{}", setup_.pool_pid, fd), flags);
  }

  void start_rank() {
    if (!setup_.ranks.contains(rank_)) refuse("the plug-in's launcher put rank {} on the wrong host", rank_);
    const Process::Setup& rank = setup_.ranks.at(rank_);
    const Descriptor output = open_pipe_of_pool(rank.output, O_WRONLY);
    const Descriptor errors = open_pipe_of_pool(rank.errors, O_WRONLY);
    process_.emplace(
        Process::Setup{setup_.command, rank.variables, rank.input, output.get(), errors.get(), rank.cpus});
    send(RankStarted{rank_, process_->pid()});
  }

  void follow_pause_pipe() {
    pollfd pipe{pause_pipe_.get(), POLLIN, 0};
    if (!poll_for({&pipe, 1}, Seconds(0)) || (pipe.revents & POLLIN) == 0) return pause_.reset();
    if (!pause_) pause_.emplace();
  }

  /// Hydra answers a rank that left without MPI_Finalize by killing its host's processes, and ends the job on
  /// other hosts only if that killed one. So unless it has hung up, as it does on MPI_Finalize, we wait for
  /// it.
  void let_hydra_notice() {
    const auto line = detail::descriptor_to_hydra();
    if (char next = 0; line < 0 || recv(line, &next, 1, MSG_PEEK | MSG_DONTWAIT) == 0) return;
    if (shutdown(line, SHUT_WR) != 0) return;
    for (const Deadline deadline(time_for_hydra_to_notice); !deadline.passed();) {
      const Wakeup wakeup = loop_.poll({{terminate_pipe_.get(), 0, 0}}, deadline.left());
      if (wakeup.signal != 0 || wakeup.events_of(terminate_pipe_.get()) != 0) return;
    }
  }

  /// The rank's orphans are our children too.
  void report_changes(const Wakeup& wakeup) {
    for (const auto [pid, status] : wakeup.children) {
      if (pid == process_->pid()) send(RankChanged{rank_, status});
    }
    process_->note(wakeup.children);
  }

  /// Lines this short stay whole in a pipe that all shims share.
  void send(const PoolEvent& event) { write_fully(event_pipe_.get(), encode_text(event) + '\n'); }

  /// It also ends a rank's stray children, since Hydra waits for every process that holds its descriptors.
  EventLoop loop_;
  int rank_ = detail::rank_from_vendor();
  ShimSetup setup_;
  Descriptor terminate_pipe_ = open_pipe_of_pool(setup_.terminate_pipe, O_RDONLY | O_NONBLOCK);
  Descriptor pause_pipe_ = open_pipe_of_pool(setup_.pause_pipe, O_RDONLY | O_NONBLOCK);
  Descriptor event_pipe_ = open_pipe_of_pool(setup_.event_pipe, O_WRONLY);
  std::optional<Process> process_;
  std::optional<Pause> pause_;
};

}  // namespace

void shim_worker(const ShimTask& /*task*/) {
  const auto path = environment_variable(shim_variable);
  if (!path) refuse("the plug-in's launcher did not pass {} on to this host", shim_variable);
  const auto setup = read_small_file(*path);
  if (!setup) fail_system("reach the launcher, which must be on this host");
  Shim(decode<ShimSetup>(*setup)).run();
}

void rsh_worker(const RshTask& task) {
  const std::string words = environment_variable(RshTask::words_variable).value_or("");
  const std::size_t space = words.find(' ');
  if (space == std::string::npos) refuse("this worker stands in for rsh, and needs a host and a command");
  const PoolEvent request = DaemonWanted{words.substr(0, space), words.substr(space + 1)};
  const Descriptor pipe = open_pool_file(task.event_pipe, O_WRONLY);
  // The requests for all hosts share one pipe, and may be too long to stay whole in it.
  if (flock(pipe.get(), LOCK_EX) != 0 || !write_fully(pipe.get(), encode_text(request) + '\n'))
    fail_system("reach the agent");
}

}  // namespace lockstep::launch
