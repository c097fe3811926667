// Finds out why a wait does not end, and spreads the first failure to every rank.
//
// Ranks exchange small datagrams beside the data. One that waits long asks its peer what it has called,
// which exposes a mismatch even between ranks that chose different algorithms and send each other nothing.
// One that times out follows who waits for whom, so that it blames the silent rank and not a neighbour.
#pragma once

#include <atomic>
#include <mutex>

#include "collectives/transports/call_log.hpp"
#include "collectives/transports/peer_table.hpp"
#include "lib/token.hpp"

namespace lockstep {

/// One datagram between two ranks' monitors.
struct Notice {
  enum class Kind : std::uint32_t { question, answer, failure };

  Proof proof{};
  Kind kind = Kind::question;
  std::int32_t from = 0;
  /// The rank that the sender waits for, or blames; otherwise -1.
  std::int32_t peer = -1;
  /// The question's number, or the failure's code.
  std::uint32_t tag = 0;
  /// The sender's call; for a failure, only the number of the first call that it ends.
  LoggedCall call;
  /// The rank that found the failure.
  std::int32_t finder = 0;
  std::array<char, 404> text{};

  [[nodiscard]] Proof proof_for(const std::string& secret, int receiver) const {
    return prove(secret, static_cast<std::uint64_t>(receiver), &kind, sizeof(Notice) - sizeof(Proof));
  }
};

class Monitor {
 public:
  static constexpr int nobody = -1;

  Monitor(const PeerTable& peers, Descriptor socket, Seconds timeout);

  [[nodiscard]] Seconds timeout() const { return timeout_; }
  void set_timeout(Seconds timeout) { timeout_ = timeout; }
  [[nodiscard]] const LoggedCall& call() const { return log_.current(); }
  void begin_call(const Signature& signature) {
    log_.append(signature);
    handle_notices_if_due();
  }

  /// Answers peers' questions, and throws if any rank has failed.
  void handle_notices(int awaited = nobody);
  /// The same at most every few milliseconds, for a rank that never has to wait.
  void handle_notices_if_due();
  void ask(int peer);
  /// Whether ranks have failed in a later call than this rank's, which it may still finish.
  [[nodiscard]] bool fails_later() const { return upcoming_.has_value(); }
  /// Throws that failure now, for a wait that the failed ranks may never end.
  void fail_early();

  /// Each throws the group's first failure if there is one, and otherwise the one that it names.
  [[noreturn]] void lost(int peer);
  [[noreturn]] void timed_out(int awaited);
  /// For a send and a receive that do not match.
  [[noreturn]] void refuse_message(int peer, const std::string& reason);

  /// From any thread. The first failure stays, and every rank hears of it.
  void poison(const Error& error) noexcept;

 private:
  struct Upcoming {
    Notice notice;
    Deadline wait_limit;
  };

  void post(int peer, Notice& notice) const noexcept;
  void post_to_all(Notice& notice) const noexcept;
  bool receive(Notice& notice) const;
  void handle(const Notice& notice, int awaited);
  void hear_of_failure(const Notice& notice);
  void adopt(Notice notice);
  bool remember(const Error& error);
  void announce(const Error& error, std::uint64_t call_number) noexcept;
  /// The rank that `peer` waits for. Nothing if it stays silent.
  std::optional<int> awaited_by(int peer, int awaited);

  const PeerTable& peers_;
  Descriptor socket_;
  Seconds timeout_;
  CallLog log_;
  long handled_at_ = 0;

  std::uint32_t question_ = 0;
  std::optional<int> answer_;
  std::optional<Upcoming> upcoming_;

  std::mutex failure_mutex_;
  std::optional<Error> failure_;
  std::atomic<bool> failed_ = false;
};

}  // namespace lockstep
