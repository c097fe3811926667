// How the events of a large group reach the journal in a few entries, which all must read. The workers form a
// tree. Each adds its event to its children's ballots and posts the lot for its parent, and the root appends.
//
// No worker depends on another. One that the journal has accounted for, or suspects, is passed over. One that
// is merely silent is waited for in stages, and within a quarter of the timeout every worker has either seen
// its event in the journal or appended it.
#pragma once

#include <optional>

#include "collectives/elastic/group_state.hpp"
#include "lib/deadline.hpp"
#include "lib/range_tree.hpp"

namespace lockstep::elastic {

/// One worker's part, as a state machine with no store and no clock.
class Relay {
 public:
  struct Move {
    enum class Kind : std::uint8_t {
      collect,  ///< Wait for the ballot at `position`, and then call take().
      post,     ///< Post events() as the ballot at `position`.
      wait,     ///< Follow the journal.
      append,   ///< Append events(), unless is_over() by then.
      rest,
    };
    Kind kind;
    int position = 0;
    /// The longest that a wait may last.
    Seconds span{0};
  };

  /// For a join at the start, or a member's stop. Nothing if the event has to go by itself.
  static std::optional<Relay> of(Event own, const GroupState& roll, Seconds timeout);
  /// The most that a relay takes.
  static Seconds budget(Seconds timeout) { return timeout / 4; }

  Move next(const GroupState& roll, Seconds elapsed);
  /// Empty if it did not come.
  void take(const Move& move, const std::vector<Event>& ballot);

  [[nodiscard]] bool is_over(const GroupState& roll) const;
  [[nodiscard]] const std::vector<Event>& events() const { return events_; }

 private:
  Relay(const Event& own, std::vector<WorkerId> voters, int position, Seconds timeout);

  [[nodiscard]] bool is_passed_over(const GroupState& roll, const Branch& branch) const;
  [[nodiscard]] std::optional<int> next_to_collect(const GroupState& roll) const;

  std::vector<WorkerId> voters_;
  /// From the root to this worker.
  std::vector<Branch> path_;
  Seconds stage_;
  /// Its own comes first.
  std::vector<Event> events_;
  std::set<int> collected_;
  bool has_posted_ = false;
};

}  // namespace lockstep::elastic
