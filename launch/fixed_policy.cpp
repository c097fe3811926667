#include <map>

#include "launch/cause.hpp"
#include "launch/supervisor.hpp"
#include "lib/fail.hpp"

namespace lockstep::launch {
namespace {

/// How long past its own timeout a rank that another has blamed may take to fail.
constexpr Seconds time_to_fail{2};
/// How long the other ranks get to notice a failure and say so. Ranks inside an MPI call never notice.
constexpr Seconds time_to_notice{1};
constexpr Seconds time_to_notice_in_mpi{0.2};
/// How long a job that we cut short waits for a stalled reader of its output.
constexpr Seconds hurried_flush{1};

/// Starts all ranks or none. At the first failure it gives the others a moment to say what they saw, ends the
/// job, and follows the blame to the rank that caused it.
class FixedPolicy final : public Policy {
 public:
  explicit FixedPolicy(Supervisor& supervisor) : supervisor_(supervisor) {
    for (const HostSlots& host : hosts_in_use(job_))
      pools_.push_back(&supervisor.open_pool(host, has_agents()));
  }

  void start() override {
    if (supervisor_.failed_hosts().empty()) supervisor_.start_all(pools_);
  }

  bool advance() override {
    if (is_stopping_ || !any_left(/*stopped_too=*/true)) return false;
    if (first_seen_ < 0) check_suspects();
    if (first_seen_ >= 0) {
      if (!notice_due_)
        notice_due_.emplace(supervisor_.has_vendor_launcher() && !has_agents() ? time_to_notice_in_mpi
                                                                               : time_to_notice);
      return supervisor_.has_running() && any_left(/*stopped_too=*/false) && !notice_due_->passed();
    }
    if (std::string cause = supervisor_.vendor_failure(); !cause.empty())
      ending_ = {Kind::failed, std::move(cause)};
    return ending_.kind == Kind::finished && supervisor_.failed_hosts().empty();
  }

  [[nodiscard]] Seconds longest_wait() const override {
    Seconds span = Deadline::longest;
    if (is_stopping_) return span;
    for (const auto& [rank, suspicion] : suspects_) span = std::min(span, suspicion.deadline.left());
    return notice_due_ ? notice_due_->left() : span;
  }

  Seconds stop() override {
    is_stopping_ = true;
    if (!any_left(/*stopped_too=*/true)) return Seconds(0);
    const auto forced = supervisor_.forced_ending();
    if (forced && forced->kind == Kind::timed_out && first_seen_ < 0) ending_ = *forced;
    // What ranks say from here on is about our signals.
    for (int rank = 0; rank < job_.ranks; ++rank) ranks_[rank].error = error_of(rank);
    return job_.time_to_exit;
  }

  // Like any program, we wait for a pager as long as it takes, unless we were told to hurry.
  [[nodiscard]] Seconds time_to_flush() const override {
    const bool is_interrupted = outcome().kind == Kind::interrupted;
    return is_interrupted || ending_.kind == Kind::timed_out ? hurried_flush : Deadline::longest;
  }

  [[nodiscard]] Outcome outcome() const override {
    Outcome result = first_seen_ >= 0 ? first_cause(ranks_, first_seen_) : ending_;
    if (has_agents()) name_hosts(result);
    // The time limit counts only if it found ranks running.
    if (const auto forced = supervisor_.forced_ending(); forced && forced->kind != Kind::timed_out) {
      if (result.kind == Kind::finished) result = *forced;
      if (forced->kind == Kind::interrupted) result.kind = Kind::interrupted;
    }
    for (const RankState& rank : ranks_) result.positions.push_back(rank.position);
    return result;
  }

  void on_change(const RankChanged& change) override {
    const auto [rank, status] = change;
    RankState& state = ranks_.at(rank);
    if (is_stopping_) {
      // A rank that was dying already, with a large core to dump, say, still tells us of what.
      if (WIFSIGNALED(status) && WTERMSIG(status) != SIGTERM && !state.stopped) state.status = status;
      return;
    }
    if (is_suspended()) restart_suspicions();
    state.stopped = WIFSTOPPED(status);
    suspects_.erase(rank);
    if (state.stopped) suspects_.insert({rank, {Deadline(timeout_), rank, WSTOPSIG(status)}});
    if (!has_ended(status)) return;

    state.status = status;
    state.error = error_of(rank);
    if (status != 0 && first_seen_ < 0) first_seen_ = rank;
    const bool gave_up = state.error && state.error->code == ErrorCode::timeout;
    if (const int peer = gave_up ? state.error->peer : -1; peer >= 0 && !ranks_[peer].status)
      suspects_.insert({peer, {Deadline(timeout_ + time_to_fail), rank}});
  }

  void on_position(const RankLocated& located) override {
    ranks_.at(located.rank).position = located.position;
    ranks_.at(located.rank).stuck_for = located.stuck_for;
  }

 private:
  using Kind = Outcome::Kind;
  /// Of a rank that is stopped, or that a rank gave up on before it exited with status 0.
  struct Suspicion {
    Deadline deadline;
    int raised_by;
    int stopped_by = 0;
  };

  [[nodiscard]] bool has_agents() const { return !job_.cluster.hosts.empty(); }

  [[nodiscard]] bool any_left(bool stopped_too) const {
    return std::ranges::any_of(
        ranks_, [=](const RankState& rank) { return !rank.status && (stopped_too || !rank.stopped); });
  }

  void check_suspects() {
    for (const auto& [rank, suspicion] : suspects_) {
      if (suspicion.deadline.passed()) first_seen_ = suspicion.raised_by;
    }
    if (first_seen_ < 0 || !is_suspended()) return;
    first_seen_ = -1;
    restart_suspicions();
    if (!std::exchange(has_told_of_suspension_, true))
      supervisor_.say("all ranks are stopped; waiting for them to be continued");
  }

  /// Whether someone has stopped all ranks, so that none waits for another. Ranks that were stopped for
  /// touching the terminal have nobody to continue them.
  [[nodiscard]] bool is_suspended() const {
    const auto is_meant = [](const auto& entry) {
      return entry.second.stopped_by == SIGSTOP || entry.second.stopped_by == SIGTSTP;
    };
    return job_.ranks > 1 && std::ssize(suspects_) == job_.ranks && std::ranges::all_of(suspects_, is_meant);
  }

  void restart_suspicions() {
    for (auto& [rank, suspicion] : suspects_) suspicion.deadline = Deadline(timeout_);
  }

  [[nodiscard]] std::optional<RankError> error_of(int rank) const {
    const auto text = supervisor_.store()->wait(fmt::format("failure/{}", rank), Seconds(0));
    return RankError::parse(text.value_or(""), job_.ranks);
  }

  /// Whatever ranks say of each other, a host that was lost is the cause.
  void name_hosts(Outcome& result) const {
    if (const std::vector<HostFailure> failures = supervisor_.failed_hosts(); !failures.empty()) {
      result = {Kind::failed, describe_failures(failures)};
    } else if (result.rank >= 0) {
      const HostSlots& host = job_.cluster.hosts[job_.cluster.place(job_.ranks)[result.rank]];
      result.cause += fmt::format(" (rank {} is on {})", result.rank, host.name);
      // An MPI may abort a rank whose connection closes, and does not say whose that was.
      const auto gone = std::ranges::find(ranks_, std::optional(0), &RankState::status);
      if (supervisor_.has_vendor_launcher() && result.status > 0 && gone != ranks_.end())
        result.cause += fmt::format("; rank {} exited with status 0", gone - ranks_.begin());
    }
  }

  Supervisor& supervisor_;
  const Job& job_ = supervisor_.job();
  Seconds timeout_ = timeout_of(job_);
  std::vector<RankPool*> pools_;
  std::vector<RankState> ranks_ = std::vector<RankState>(job_.ranks);
  std::map<int, Suspicion> suspects_;
  /// The rank whose trouble was seen first, or -1, and when the others have had their moment.
  int first_seen_ = -1;
  std::optional<Deadline> notice_due_;
  /// How the job ends if no rank is at fault.
  Outcome ending_;
  bool has_told_of_suspension_ = false;
  bool is_stopping_ = false;
};

}  // namespace

std::unique_ptr<Policy> make_fixed_policy(Supervisor& supervisor) {
  return std::make_unique<FixedPolicy>(supervisor);
}

}  // namespace lockstep::launch
