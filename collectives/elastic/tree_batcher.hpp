// How the events of a large group reach the journal in a few entries, which all must read. The workers form a
// tree. Each adds its event to its children's batches and posts them all for its parent, and the root
// appends.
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
class TreeBatcher {
 public:
  struct Move {
    enum class Kind : std::uint8_t {
      collect,  ///< Wait for the batch at `position`, and then call take().
      post,     ///< Post events() as the batch at `position`.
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
  static std::optional<TreeBatcher> of(Event own, const GroupState& group_state, Seconds timeout);
  /// The most time that it takes.
  static Seconds budget(Seconds timeout) { return timeout / 4; }

  Move next(const GroupState& group_state, Seconds elapsed);
  /// Empty if it did not come.
  void take(const Move& move, const std::vector<Event>& batch);

  [[nodiscard]] bool is_over(const GroupState& group_state) const;
  [[nodiscard]] const std::vector<Event>& events() const { return events_; }

 private:
  TreeBatcher(const Event& own, std::vector<WorkerId> members, int position, Seconds timeout);

  [[nodiscard]] bool is_skipped(const GroupState& group_state, const Branch& branch) const;
  [[nodiscard]] std::optional<int> next_to_collect(const GroupState& group_state) const;

  std::vector<WorkerId> members_;
  /// From the root to this worker.
  std::vector<Branch> path_;
  Seconds stage_;
  /// Its own comes first.
  std::vector<Event> events_;
  std::set<int> collected_;
  bool has_posted_ = false;
};

}  // namespace lockstep::elastic
