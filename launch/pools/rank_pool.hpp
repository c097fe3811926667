#pragma once

#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "launch/messages/protocol.hpp"
#include "launch/process/event_loop.hpp"

namespace lockstep::launch {

/// The ranks of a job on one host. It starts, signals and reaps them, and reports what they do as events.
///
/// A LocalPool's ranks are our children, a VendorPool has a vendor's launcher start them, and a RemotePool
/// stands for one of those two in an agent.
class RankPool {
 public:
  /// In the order in which a pool passes through them.
  enum class State : std::uint8_t { opening, ready, closing, closed, lost };

  RankPool(const RankPool&) = delete;
  RankPool& operator=(const RankPool&) = delete;
  virtual ~RankPool() = default;

  /// Only while it is ready.
  virtual void start(const StartRanks& ranks) = 0;
  /// Signals that rank's process group, and wakes it if it is stopped. Does nothing unless it is running.
  virtual void signal(int rank, int number) = 0;
  /// Sends SIGTERM to every rank, and to any that starts later.
  virtual void terminate() = 0;
  /// While it is held, ranks that print must wait. Their replies still move.
  virtual void hold_output(bool is_held) = 0;
  /// Kills the ranks that are left, and reports what they left behind. A `cause` says that the job failed.
  virtual void close(const std::string& cause) = 0;

  /// Adds what an EventLoop should wait on.
  virtual void add_descriptors(std::vector<pollfd>& descriptors) const = 0;
  /// Does what that wait has made possible. Never blocks.
  virtual void handle_events(const Wakeup& wakeup) = 0;
  /// What has happened since the last call, in order.
  std::vector<PoolEvent> take_events() { return std::exchange(events_, {}); }

  [[nodiscard]] const HostSlots& host() const { return host_; }
  /// Its host_identity() and the address that it chose for its ranks, once an agent has told them.
  [[nodiscard]] const std::string& identity() const { return identity_; }
  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] State state() const { return state_; }
  /// Why it was lost, as HostFailure::what.
  [[nodiscard]] const std::string& loss() const { return loss_; }
  /// Whether a rank was started and has not ended, for all that we can know.
  [[nodiscard]] bool has_running() const { return !running_.empty(); }
  /// Whether somebody on its host has asked it to end.
  [[nodiscard]] virtual bool is_leaving() const { return false; }
  /// Whether nothing of it is left to wait for.
  [[nodiscard]] virtual bool is_finished() const { return state_ >= State::closed; }

 protected:
  RankPool(HostSlots host, State state) : host_(std::move(host)), state_(state) {}

  void add_running(const StartRanks& ranks) {
    for (int index = 0; index < ranks.count; ++index) running_.insert(ranks.first_rank + index);
  }
  void report(PoolEvent event) {
    if (const auto* change = std::get_if<RankChanged>(&event); change != nullptr && has_ended(change->status))
      running_.erase(change->rank);
    if (std::holds_alternative<PoolLost>(event) || std::holds_alternative<VendorExited>(event))
      running_.clear();
    events_.push_back(std::move(event));
  }

  HostSlots host_;
  State state_;
  std::string identity_;
  std::string address_;
  std::string loss_;
  std::set<int> running_;

 private:
  std::vector<PoolEvent> events_;
};

/// A VendorPool if the setup names a vendor, and otherwise a LocalPool.
std::unique_ptr<RankPool> open_pool_here(const HostSlots& host, const PoolSetup& setup);

}  // namespace lockstep::launch
