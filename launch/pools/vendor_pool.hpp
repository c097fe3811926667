// Ranks that a vendor's launcher starts on this host, each behind a shim (shim.cpp) that answers to us.
#pragma once

#include <map>

#include "launch/pools/rank_pool.hpp"
#include "launch/process/line_pipe.hpp"
#include "launch/process/pause.hpp"

namespace lockstep::launch {

class VendorCrew final : public SignalledCrew {
 public:
  struct Setup {
    /// The launcher with the shim as its program, or its daemon where the launcher is on another host.
    Process::Setup starter;
    std::string name;
    /// This host's, which have one command and consecutive numbers.
    std::vector<Process::Setup> ranks;
    int first_rank = 0;
    bool is_elastic = false;
    /// Gets what the starter says.
    std::function<void(std::string_view line)> on_remark;
    /// For the starter to exit, once we go.
    Seconds time_to_clean_up{5};
  };

  explicit VendorCrew(Setup setup);
  ~VendorCrew() override;

  [[nodiscard]] std::vector<pollfd> interests() const override;
  std::vector<RankChange> changes() override;
  [[nodiscard]] std::string collapse() const override;
  /// Short, since ranks inside an MPI call never notice.
  [[nodiscard]] Seconds grace() const override { return Seconds(0.2); }
  void terminate() override;
  void signal(int rank, int number) override;
  [[nodiscard]] bool any_running() const override { return !running_.empty() && !starter_status_; }

  [[nodiscard]] bool has_started_all() const { return running_.size() + ended_ == setup_.ranks.size(); }
  /// waitpid's, once the starter has ended before one of the ranks did.
  [[nodiscard]] std::optional<int> early_status() const;

 private:
  [[nodiscard]] Process::Setup briefed_starter() const;
  void hear(const Record& news);
  void reap();
  pid_t tell_of_pause(bool is_paused);

  Setup setup_;
  /// With each one's process, or 0 while it has none.
  std::map<int, pid_t> running_;
  std::size_t ended_ = 0;
  std::size_t succeeded_ = 0;
  int first_to_end_ = -1;
  bool terminated_ = false;
  std::vector<RankChange> changes_;
  std::optional<int> starter_status_;

  Descriptor briefing_;
  /// Every shim watches it and none reads it. A byte means "terminate", and its end that we have gone.
  Pipe orders_ = Pipe::open();
  /// Likewise. It holds a byte for as long as the ranks are to be stopped.
  Pipe pause_ = Pipe::open();
  Inlet news_;
  Inlet remarks_;
  Process starter_;
  PauseRelay relay_{[this](bool is_paused) { return tell_of_pause(is_paused); }};
};

/// Why a job is over whose launcher has gone. `ending` is such as "mpirun exited with status 1", and
/// `first_to_end` is the first rank that exited with 0, or -1.
std::string describe_collapse(const std::string& ending, int first_to_end, bool has_started);

}  // namespace lockstep::launch
