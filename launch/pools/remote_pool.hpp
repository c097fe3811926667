#pragma once

#include "launch/messages/connection.hpp"
#include "launch/messages/file_transfer.hpp"
#include "launch/pools/rank_pool.hpp"
#include "launch/process/line_pipe.hpp"
#include "launch/process/pause.hpp"
#include "launch/process/process.hpp"

namespace lockstep::launch {

/// The pool that an agent serves, as its launcher sees it: calls go over the connection, and events come
/// back.
class RemotePool final : public RankPool {
 public:
  /// An agent that is not ready within `time_to_start` is lost.
  RemotePool(HostSlots host, int ticket, Seconds time_to_start)
      : RankPool(std::move(host), State::opening), ticket_(ticket), start_deadline_(time_to_start) {}

  /// Runs the command that starts the agent, with that JoinInfo as its input.
  void start_agent(const std::vector<std::string>& command, const std::string& join_info, bool outlives_us);
  /// Whether its agent has yet to connect.
  [[nodiscard]] bool awaits_agent() const { return state_ == State::opening && !connection_; }
  /// Sends the agent the files of Job::scatter, and then the job.
  void attach(AgentConnection connection, const AgentHello& hello, OpenPool job,
              const std::vector<std::string>& scatter);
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
  Deadline start_deadline_;
  Deadline exit_deadline_{Seconds(0)};

  /// The command that starts the agent, and the last thing that it said before the agent came.
  std::string program_;
  std::optional<LinePipe> output_;
  std::optional<Process> process_;
  std::string last_line_;

  std::optional<AgentConnection> connection_;
  AgentHello hello_;
  OpenPool job_;
  std::set<std::string> scatter_;
  /// Until those files and the job have been sent.
  std::optional<FileSender> files_;
  bool has_started_ = false;
  bool is_leaving_ = false;
  bool is_held_ = false;
  std::string cause_;
  PauseForwarder forwarder_{[this](bool is_paused) { return forward_pause(is_paused); },
                            [this] { return state_ != State::opening; }};
};

}  // namespace lockstep::launch
