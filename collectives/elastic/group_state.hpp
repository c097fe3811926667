// Who is in an elastic job: a pure function of the events in its journal, so all who read them agree.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace lockstep::elastic {

using WorkerId = std::int64_t;
inline constexpr WorkerId nobody = -1;
/// In place of a count of steps, for a worker that has not yet received the job's state.
inline constexpr std::int64_t stateless = -1;

struct Rules {
  std::int64_t initial_ranks = 1;
  std::int64_t min_ranks = 1;
  /// 0 for no limit.
  std::int64_t max_ranks = 0;
  /// Of those after a failure. -1 for no limit.
  std::int64_t max_resets = -1;
  std::int64_t wait_for_minimum_ms = 60'000;

  bool operator==(const Rules&) const = default;
};

struct Event {
  enum class Kind : std::uint8_t {
    configure,  ///< Sets the rules, if it is the first to.
    join,       ///< A worker with no state asks for a place.
    pause,      ///< A member stopped at a commit, to let workers join or leave.
    fail,       ///< A member's communicator failed.
    leave,      ///< A worker went while it was stopped, and owes the others nothing.
    die,        ///< A worker went at any other moment. Whoever knows may say so.
    expire,     ///< That member, or with nobody named each member, is dropped unless it has paused or failed.
    give_up,    ///< The wait for the minimum is over.
    finish,     ///< Every member has the final state.
  };
  Kind kind = Kind::join;
  WorkerId worker = nobody;
  /// An event about a generation that has passed is ignored. join, leave and die are about none.
  std::int64_t generation = 0;
  std::int64_t steps = stateless;
  Rules rules;
  /// In pause and fail: the generation whose communicator the worker keeps in order to shrink it, or 0.
  std::int64_t keeps = 0;
  /// In fail: the member that a timeout named.
  WorkerId suspect = nobody;

  bool operator==(const Event&) const = default;
};

struct Generation {
  /// From 1. Before the first, 0.
  std::int64_t number = 0;
  /// In rank order: those who stayed, then those who joined.
  std::vector<WorkerId> members;
  int ranks_before = 0;
  /// The rank with the most steps, whose state everyone takes, and its steps.
  int source = 0;
  std::int64_t steps = stateless;
  bool needs_transfer = true;
  /// The generation whose communicator every member keeps, and shrinks to this one's. 0 if they make a new
  /// one.
  std::int64_t parent = 0;

  /// -1 for a worker that is no member.
  [[nodiscard]] int rank_of(WorkerId worker) const;
};

class GroupState {
 public:
  enum class Phase : std::uint8_t {
    forming,        ///< Waiting for members to stop, or at first for workers to come.
    below_minimum,  ///< All have stopped, and they are too few.
    running,
    finished,
    gave_up,
  };

  void apply(const Event& event);

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] bool has_ended() const { return phase_ == Phase::finished || phase_ == Phase::gave_up; }
  [[nodiscard]] const Rules& rules() const { return rules_; }
  [[nodiscard]] const Generation& generation() const { return generation_; }
  /// Why the job gave up, as a sentence.
  [[nodiscard]] const std::string& reason() const { return reason_; }
  /// After the end, the worker that should save; nobody if the state is lost.
  [[nodiscard]] WorkerId keeper() const { return keeper_; }

  /// Of this generation, and not dropped since.
  [[nodiscard]] bool is_member(WorkerId worker) const;
  /// That, or waiting for a place.
  [[nodiscard]] bool has(WorkerId worker) const;
  [[nodiscard]] bool has_departed(WorkerId worker) const { return departed_.contains(worker); }
  /// The generation cannot make another step, so members should abort theirs.
  [[nodiscard]] bool is_broken() const { return is_broken_; }
  /// Members should pause at their next commit.
  [[nodiscard]] bool wants_pause() const;

  [[nodiscard]] bool is_configured() const { return is_configured_; }
  /// The start waits for the workers below this number. It is 0 once a worker with another has come.
  [[nodiscard]] std::int64_t initial_workers() const { return initial_workers_; }
  /// It has yet to join the start, or to stop in this generation.
  [[nodiscard]] bool awaits(WorkerId worker) const;
  /// Another member's timeout has named it in this generation.
  [[nodiscard]] bool suspects(WorkerId worker) const { return suspects_.contains(worker); }
  /// Whether a member's stop would tell the others more than that it has stopped.
  [[nodiscard]] bool is_news(const Event& stop) const;

 private:
  void apply_to_generation(const Event& event);
  void remove(WorkerId worker, bool is_graceful = false);
  void try_to_form();
  void form(std::vector<WorkerId> members);
  /// The first of the stopped members with the most steps; nobody if none has state.
  [[nodiscard]] WorkerId most_advanced() const;
  [[nodiscard]] std::int64_t kept_by_all(const std::vector<WorkerId>& members) const;
  void give_up(std::string reason);

  Rules rules_;
  bool is_configured_ = false;
  std::int64_t initial_workers_ = 0;
  Phase phase_ = Phase::forming;
  Generation generation_;
  std::vector<WorkerId> present_;
  std::vector<WorkerId> waiting_;
  /// What each present member said when it paused or failed.
  std::map<WorkerId, Event> stopped_;
  std::set<WorkerId> suspects_;
  /// A join may reach the journal after its worker's death.
  std::set<WorkerId> departed_;
  bool is_broken_ = false;
  /// In this generation. A member that fails after another has paused or left was only cut short by that.
  bool has_lost_one_ = false;
  bool has_paused_ = false;
  bool start_is_overdue_ = false;
  bool had_state_ = false;
  std::int64_t resets_ = 0;
  int resets_without_progress_ = 0;
  /// The last member to leave this generation with state. It stays until it knows that another has some.
  WorkerId leaver_ = nobody;
  WorkerId keeper_ = nobody;
  std::string reason_;
};

}  // namespace lockstep::elastic
