#pragma once

#include "launch/job_services.hpp"
#include "launch/messages/connection.hpp"
#include "launch/messages/file_transfer.hpp"
#include "launch/pools/rank_pool.hpp"
#include "launch/process/children.hpp"
#include "launch/process/pause.hpp"

namespace lockstep::launch {

/// The launcher's end of one agent, from its summons to its farewell.
class AgentLink {
 public:
  enum class State : std::uint8_t { awaited, ready, dismissed, gone, failed };

  /// Both must outlive it. It fails unless the agent is ready within `time_to_start`.
  AgentLink(HostSlots host, int ticket, const Job& job, Venue& venue, Seconds time_to_start);
  AgentLink(const AgentLink&) = delete;
  AgentLink& operator=(const AgentLink&) = delete;

  /// Runs the command that starts the agent, with the invitation as its input.
  void summon(const std::vector<std::string>& command, const std::string& invitation);
  void attach(Channel channel, const Record& hello);
  /// Sends the files of Job::scatter, and then the orders.
  void brief(Message orders) { orders_ = std::move(orders); }

  /// `place` of `places` is its seat on that host. An `address` overrides the one that the agent chose.
  void start(int rank, int place, int places, const std::string& address);
  void signal(int rank, int number);
  void send(const Message& message);
  /// The agent kills what is left, and sends all that it holds. A `cause` tells it that the job failed.
  void dismiss(std::string cause);
  /// `why` follows "never started: " or "was lost: ".
  void fail(const std::string& why);

  void add_interests(std::vector<pollfd>& interests) const;
  void note(const ChildChange& change);
  /// Passes output, records and files on, and adds what became of ranks. Never blocks.
  void advance(std::vector<RankChange>& changes);
  /// What its VendorPost has said since the last call.
  std::vector<Message> take_vendor_news() { return std::exchange(vendor_news_, {}); }

  [[nodiscard]] const HostSlots& host() const { return host_; }
  /// The one that it chose for its ranks, once it is ready.
  [[nodiscard]] const std::string& address() const { return address_; }
  /// Its host_identity(), once it is attached.
  [[nodiscard]] const std::string& identity() const { return identity_; }
  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] bool is_over() const { return state_ >= State::gone; }
  [[nodiscard]] bool is_attached() const { return channel_.has_value(); }
  /// It was asked to end, by somebody else than us.
  [[nodiscard]] bool is_leaving() const { return is_leaving_; }
  /// It was lost, and its workers need no launcher.
  [[nodiscard]] bool may_live_on() const { return may_live_on_; }
  [[nodiscard]] bool is_on_this_host() const { return is_on_this_host_; }
  [[nodiscard]] bool has_process() const { return process_ && !status_; }
  [[nodiscard]] const HostFailure& failure() const { return failure_; }

 private:
  void hear(const Message& message, std::vector<RankChange>& changes);
  void overhear(std::string_view line);
  void go_on_briefing();
  void close(State state);
  pid_t tell_of_pause(bool is_paused);

  HostSlots host_;
  int ticket_;
  const Job& job_;
  Venue& venue_;
  Deadline start_;
  State state_ = State::awaited;

  /// The command that starts the agent, how it ended, and what it said before the agent came.
  std::string program_;
  std::optional<Inlet> remarks_;
  std::optional<Process> process_;
  std::optional<int> status_;
  std::string last_remark_;

  std::optional<Channel> channel_;
  std::optional<Message> orders_;
  std::optional<Outbox> outbox_;
  std::string spool_;
  std::string identity_;
  std::string address_;
  std::vector<Message> vendor_news_;
  bool is_on_this_host_ = false;
  bool has_come_by_itself_ = false;
  bool has_started_ = false;
  bool is_leaving_ = false;
  bool is_held_ = false;
  bool may_live_on_ = false;
  std::string cause_;
  HostFailure failure_;
  PauseRelay relay_{[this](bool is_paused) { return tell_of_pause(is_paused); },
                    [this] { return state_ != State::awaited; }};
};

}  // namespace lockstep::launch
