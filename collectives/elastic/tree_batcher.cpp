#include "collectives/elastic/relay.hpp"

#include <numeric>

namespace lockstep::elastic {

std::optional<Relay> Relay::of(Event own, const GroupState& roll, Seconds timeout) {
  if (own.generation != roll.generation().number) return std::nullopt;
  std::vector<WorkerId> voters = roll.generation().members;
  if (own.generation == 0) {
    voters.resize(static_cast<std::size_t>(roll.founders()));
    std::iota(voters.begin(), voters.end(), 0);
  } else if (own.kind == Event::Kind::join) {
    return std::nullopt;
  }
  const auto place = std::ranges::find(voters, own.worker);
  if (!needs_tree(static_cast<int>(voters.size())) || place == voters.end()) return std::nullopt;
  const auto position = static_cast<int>(place - voters.begin());
  // A suspect that is news goes by itself, and others would only set the events apart.
  own.suspect = nobody;
  return Relay(own, std::move(voters), position, timeout);
}

// The stages are one for each level on the way up, one for the root's entry, and one for each on the way
// down.
Relay::Relay(const Event& own, std::vector<WorkerId> voters, int position, Seconds timeout)
    : voters_(std::move(voters)),
      path_(Branch{0, static_cast<int>(voters_.size())}.path_to(position)),
      stage_(budget(timeout) / (2 * path_.front().height() + 1)),
      events_{own} {}

bool Relay::is_over(const GroupState& roll) const {
  return roll.generation().number != events_.front().generation || !roll.awaits(events_.front().worker);
}

bool Relay::is_passed_over(const GroupState& roll, const Branch& branch) const {
  const WorkerId voter = voters_[static_cast<std::size_t>(branch.position)];
  return !roll.awaits(voter) || roll.suspects(voter);
}

std::optional<int> Relay::next_to_collect(const GroupState& roll) const {
  std::vector<Branch> open = path_.back().children();
  for (std::size_t i = 0; i < open.size(); ++i) {
    const Branch branch = open[i];
    if (collected_.contains(branch.position)) continue;
    if (!is_passed_over(roll, branch)) return branch.position;
    for (const Branch& child : branch.children()) open.push_back(child);
  }
  return std::nullopt;
}

Relay::Move Relay::next(const GroupState& roll, Seconds elapsed) {
  using Do = Move::Kind;
  if (is_over(roll)) return {Do::rest};
  const Branch& own = path_.back();
  const bool start_is_irregular = events_.front().generation == 0 && roll.founders() == 0;
  if (is_passed_over(roll, own) || start_is_irregular) return {Do::append};

  const auto left_of = [&](int stages) { return std::max(stages * stage_ - elapsed, Seconds(0)); };
  if (const auto child = has_posted_ ? std::nullopt : next_to_collect(roll))
    return {Do::collect, *child, left_of(own.height())};

  const Seconds patience = left_of(path_.front().height() + static_cast<int>(path_.size()));
  const auto is_out = [&](const Branch& branch) { return is_passed_over(roll, branch); };
  if (patience == Seconds(0) || std::all_of(path_.begin(), path_.end() - 1, is_out)) return {Do::append};
  return std::exchange(has_posted_, true) ? Move{Do::wait, 0, patience} : Move{Do::post, own.position};
}

void Relay::take(const Move& move, const std::vector<Event>& ballot) {
  events_.insert(events_.end(), ballot.begin(), ballot.end());
  if (!ballot.empty() || move.span == Seconds(0)) collected_.insert(move.position);
}

}  // namespace lockstep::elastic
