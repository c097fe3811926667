#pragma once

#include <functional>

#include "launch/messages/connection.hpp"
#include "launch/messages/file_transfer.hpp"
#include "launch/pools/rank_pool.hpp"
#include "launch/process/line_pipe.hpp"
#include "launch/process/pause.hpp"
#include "launch/process/process.hpp"
#include "lib/os/socket.hpp"

namespace lockstep::launch {

/// Where a launcher listens, for its store and its agents.
struct ListenAddresses {
  /// With port 0. It may stand for every interface.
  Endpoint bound;
  /// Those that others may try, and at least one.
  std::vector<Endpoint> reachable;
};

/// What a launcher's side of its agents needs to know of the job.
struct AgentSettings {
  Cluster cluster;
  ListenAddresses addresses;
  std::string token;
  /// Whether the user chose the network.
  bool has_chosen_network = false;
  /// As in Job and Elasticity.
  std::string gather;
  std::vector<std::string> scatter;
  std::string job_file;
  bool outlives_launcher = false;
  /// An agent that is not ready by then is lost.
  Seconds time_to_start{};
  /// The job, for an agent that knows this host by that address.
  std::function<OpenPool(const std::string& dialled)> describe;
};

/// The pool that an agent serves, as its launcher sees it: calls go over the connection, and events come
/// back.
class RemotePool final : public RankPool {
 public:
  /// The settings must outlive it.
  RemotePool(HostSlots host, int ticket, const AgentSettings& settings);

  /// Runs the command that starts the agent, with that JoinInfo as its input.
  void start_agent(const std::vector<std::string>& command, const std::string& join_info);
  /// Whether its agent has yet to connect.
  [[nodiscard]] bool awaits_agent() const { return state_ == State::opening && !connection_; }
  void attach(AgentConnection connection, const AgentHello& hello);
  void send(const LauncherMessage& message);
  /// Gives the host up. `why` follows "never started: " or "was lost: ".
  void fail(const std::string& why);

  void start(const StartRanks& ranks) override;
  void signal(int rank, int number) override { send(SignalRank{rank, number}); }
  void terminate() override { send(TerminateRanks{}); }
  void hold_output(bool is_held) override;
  void close(const std::string& cause) override;
  void add_descriptors(std::vector<pollfd>& descriptors) const override;
  void handle_events(const Wakeup& wakeup) override;
  [[nodiscard]] bool is_leaving() const override { return is_leaving_; }
  /// It gives ssh or srun a moment to exit, once the agent has.
  [[nodiscard]] bool is_finished() const override {
    return state_ >= State::closed && (!has_process() || exit_deadline_.passed());
  }

 private:
  [[nodiscard]] bool has_process() const { return process_ && !process_->status(); }
  void note_output(std::string_view line);
  void send_job();
  void handle(AgentMessage message);
  void disconnect(State state);
  pid_t forward_pause(bool is_paused);

  int ticket_;
  const AgentSettings& settings_;
  Deadline start_deadline_;
  Deadline exit_deadline_{Seconds(0)};

  /// The command that starts the agent, and the last thing that it said before the agent came.
  std::string program_;
  std::optional<LinePipe> output_;
  std::optional<Process> process_;
  std::string last_line_;

  std::optional<AgentConnection> connection_;
  AgentHello hello_;
  /// While the job has yet to be sent: Job::scatter, and what follows it.
  std::optional<FileSender> files_;
  OpenPool job_;
  bool has_started_ = false;
  bool is_leaving_ = false;
  bool is_held_ = false;
  std::string cause_;
  PauseForwarder forwarder_{[this](bool is_paused) { return forward_pause(is_paused); },
                            [this] { return state_ != State::opening; }};
};

}  // namespace lockstep::launch
