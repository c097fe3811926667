#include "collectives/elastic/tree_batcher.hpp"

#include <numeric>
#include <utility>

namespace lockstep::elastic {

std::optional<TreeBatcher> TreeBatcher::of(Event own, const GroupState& group_state, Seconds timeout) {
  if (own.generation != group_state.generation().number) return std::nullopt;
  std::vector<WorkerId> members = group_state.generation().members;
  if (own.generation == 0) {
    members.resize(static_cast<std::size_t>(group_state.initial_workers()));
    std::iota(members.begin(), members.end(), 0);
  } else if (own.kind == Event::Kind::join) {
    return std::nullopt;
  }
  const auto place = std::ranges::find(members, own.worker);
  if (!needs_tree(static_cast<int>(members.size())) || place == members.end()) return std::nullopt;
  const auto position = static_cast<int>(place - members.begin());
  // A suspect that is news goes by itself, and others would only set the events apart.
  own.suspect = nobody;
  return TreeBatcher(own, std::move(members), position, timeout);
}

// The stages are one for each level on the way up, one for the root's entry, and one for each on the way
// down.
TreeBatcher::TreeBatcher(const Event& own, std::vector<WorkerId> members, int position, Seconds timeout)
    : members_(std::move(members)),
      path_(Branch{0, static_cast<int>(members_.size())}.path_to(position)),
      stage_(budget(timeout) / (2 * path_.front().height() + 1)),
      events_{own} {}

bool TreeBatcher::is_over(const GroupState& group_state) const {
  return group_state.generation().number != events_.front().generation ||
         !group_state.awaits(events_.front().worker);
}

bool TreeBatcher::is_skipped(const GroupState& group_state, const Branch& branch) const {
  const WorkerId member = members_[static_cast<std::size_t>(branch.position)];
  return !group_state.awaits(member) || group_state.suspects(member);
}

std::optional<int> TreeBatcher::next_to_collect(const GroupState& group_state) const {
  std::vector<Branch> open = path_.back().children();
  for (std::size_t i = 0; i < open.size(); ++i) {
    const Branch branch = open[i];
    if (collected_.contains(branch.position)) continue;
    if (!is_skipped(group_state, branch)) return branch.position;
    for (const Branch& child : branch.children()) open.push_back(child);
  }
  return std::nullopt;
}

TreeBatcher::Move TreeBatcher::next(const GroupState& group_state, Seconds elapsed) {
  using Do = Move::Kind;
  if (is_over(group_state)) return {Do::rest};
  const Branch& own = path_.back();
  const bool start_is_irregular = events_.front().generation == 0 && group_state.initial_workers() == 0;
  if (is_skipped(group_state, own) || start_is_irregular) return {Do::append};

  const auto left_of = [&](int stages) { return std::max(stages * stage_ - elapsed, Seconds(0)); };
  if (const auto child = has_posted_ ? std::nullopt : next_to_collect(group_state))
    return {Do::collect, *child, left_of(own.height())};

  const Seconds wait_limit = left_of(path_.front().height() + static_cast<int>(path_.size()));
  const auto is_out = [&](const Branch& branch) { return is_skipped(group_state, branch); };
  if (wait_limit == Seconds(0) || std::all_of(path_.begin(), path_.end() - 1, is_out)) return {Do::append};
  return std::exchange(has_posted_, true) ? Move{Do::wait, 0, wait_limit} : Move{Do::post, own.position};
}

void TreeBatcher::take(const Move& move, const std::vector<Event>& batch) {
  events_.insert(events_.end(), batch.begin(), batch.end());
  if (!batch.empty() || move.span == Seconds(0)) collected_.insert(move.position);
}

}  // namespace lockstep::elastic
