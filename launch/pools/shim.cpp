// What a vendor's launcher starts in a rank's place. It runs the rank as its own child, joined straight to
// the pipes of our launcher or agent on this host, and tells that what becomes of it.
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>

#include "launch/job.hpp"
#include "launch/process/children.hpp"
#include "launch/process/process.hpp"
#include "launch/process/signals.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

constexpr Seconds time_for_hydra_to_notice{5};
/// Nothing tells a process that a pipe has become empty, so it looks this often.
constexpr Seconds gap_in_pause{0.05};

Descriptor open_launchers(const std::string& path, int flags) {
  Descriptor file(open(path.c_str(), flags | O_NOCTTY | O_CLOEXEC));
  if (!file) fail_system("reach the launcher, which must be on this host");
  return file;
}

bool is_under_hydra() { return environment_variable("MPI_LOCALRANKID").has_value(); }

int rank_from_vendor() {
  // Hydra's comes first, since an outer launcher's PMIX_RANK passes through it.
  for (const char* name :
       {is_under_hydra() ? "PMI_RANK" : "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    if (const auto rank = to_integer(environment_variable(name).value_or(""))) return static_cast<int>(*rank);
  }
  refuse("the plug-in's launcher set none of OMPI_COMM_WORLD_RANK, PMIX_RANK, PMI_RANK and SLURM_PROCID");
}

std::vector<std::string> read_briefing(const std::string& path) {
  const auto text = read_small_file(path);
  if (!text) fail_system("read the launcher's briefing");
  std::vector<std::string> parts;
  for (std::size_t start = 0; start < text->size(); start += parts.back().size() + 1) {
    parts.emplace_back(text->c_str() + start);
  }
  return parts;
}

void enter_folder(const std::string& path) {
  std::error_code error;
  const std::string folder = std::filesystem::read_symlink(path, error);
  if (!error && !std::filesystem::equivalent(path, ".", error) && chdir(path.c_str()) == 0)
    setenv("PWD", folder.c_str(), 1);
}

Process start_rank(const std::vector<std::string>& briefing, int rank) {
  const Record seats = Record::parse(briefing.at(0));
  if (!seats.has(std::to_string(rank))) refuse("the plug-in's launcher put rank {} on the wrong host", rank);
  const Record seat = seats.object(std::to_string(rank));
  const Descriptor output = open_launchers(seat.text("output"), O_WRONLY);
  const Descriptor errors = open_launchers(seat.text("errors"), O_WRONLY);
  Process::Setup setup{.command = {briefing.begin() + 1, briefing.end()},
                       .input = seat.flag("input") ? STDIN_FILENO : -1,
                       .output = output.get(),
                       .errors = errors.get()};
  const Record variables = seat.object("variables");
  for (const std::string& name : variables.keys()) setup.variables.emplace_back(name, variables.text(name));
  for (const std::int64_t cpu : seat.integers("cpus")) setup.cpus.push_back(static_cast<int>(cpu));
  return Process(setup);
}

class Shim {
 public:
  explicit Shim(const Record& task)
      : orders_(open_launchers(task.text("orders"), O_RDONLY | O_NONBLOCK)),
        pause_order_(open_launchers(task.text("pause"), O_RDONLY | O_NONBLOCK)),
        news_(open_launchers(task.text("news"), O_WRONLY)),
        is_elastic_(task.flag("elastic")) {
    tell(Record("starting").set("pid", 0));
    try {
      enter_folder(task.text("folder"));
      process_ = start_rank(read_briefing(task.text("briefing")), rank_);
      tell(Record("starting").set("pid", process_->pid()));
    } catch (const Error& error) {
      tell(Record("refused").set("reason", std::string_view(error.what()).substr(0, 1000)));
    }
  }

  /// Leaving makes the vendor's launcher kill the other ranks, unless ours has succeeded. So after a
  /// failure we stay until one of the two launchers dismisses us. In an elastic job our leaving is
  /// how the other ranks' library learns of the death.
  void attend() {
    while (true) {
      std::array<pollfd, 3> watched{signals_.interest(),
                                    {orders_.get(), static_cast<short>(terminated_ ? 0 : POLLIN), 0},
                                    {pause_ ? -1 : pause_order_.get(), POLLIN, 0}};
      poll_for(watched, pause_ ? gap_in_pause : Deadline::longest);
      follow_pause_order();
      const bool dismissed = signals_.take() != 0 || (watched[1].revents & POLLHUP) != 0;
      pass_on_changes();
      if ((watched[1].revents & POLLIN) != 0) {
        terminated_ = true;
        if (process_ && !status_) process_->signal(SIGTERM);
      }
      if (dismissed || (status_ && is_elastic_)) return;
      if (status_ == 0 && !terminated_) return let_hydra_notice();
    }
  }

 private:
  void follow_pause_order() {
    pollfd order{pause_order_.get(), POLLIN, 0};
    if (!poll_for({&order, 1}, Seconds(0)) || (order.revents & POLLIN) == 0) return pause_.reset();
    if (!pause_) pause_.emplace();
  }

  /// Hydra answers a rank that left without MPI_Finalize by killing its host's processes, and ends the job on
  /// other hosts only if that killed one. So unless it has hung up, as it does on MPI_Finalize, we wait for
  /// it.
  void let_hydra_notice() {
    const auto line = static_cast<int>(to_integer(environment_variable("PMI_FD").value_or("")).value_or(-1));
    if (char next = 0; !is_under_hydra() || recv(line, &next, 1, MSG_PEEK | MSG_DONTWAIT) == 0) return;
    if (shutdown(line, SHUT_WR) != 0) return;
    std::array<pollfd, 2> watched{signals_.interest(), {orders_.get(), 0, 0}};
    for (const Deadline deadline(time_for_hydra_to_notice); !deadline.passed();) {
      poll_for(watched, deadline.left());
      if (signals_.take() != 0 || watched[1].revents != 0) return;
    }
  }

  void pass_on_changes() {
    while (const auto change = next_child_change()) {
      tell(Record("changed").set("status", change->status));
      if (has_ended(change->status)) status_ = change->status;
    }
  }

  /// Lines this short stay whole in a pipe that all shims share.
  void tell(Record news) { write_fully(news_.get(), news.set("rank", rank_).json() + '\n'); }

  Signals signals_;
  /// Hydra waits for every process that holds its descriptors, as a rank's stray children do.
  Adoption adoption_;
  int rank_ = rank_from_vendor();
  Descriptor orders_;
  Descriptor pause_order_;
  Descriptor news_;
  bool is_elastic_;
  std::optional<Process> process_;
  std::optional<Pause> pause_;
  std::optional<int> status_;
  bool terminated_ = false;
};

}  // namespace
}  // namespace lockstep::launch

void lockstep::run_shim(const Record& /*task*/) {
  const auto task = environment_variable(launch::shim_variable);
  if (!task) refuse("the plug-in's launcher did not pass {} on to this host", launch::shim_variable);
  launch::Shim(Record::parse(*task)).attend();
}
