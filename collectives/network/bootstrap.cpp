#include "collectives/transports/roster.hpp"

#include "collectives/transports/arrival.hpp"
#include "collectives/transports/tree_meeting.hpp"
#include "lib/range_tree.hpp"
#include "lib/token.hpp"

namespace lockstep {
namespace {

/// Rank 0's part.
std::string gather_verdict(const Meeting& meeting, const Arrival& self) {
  const Deadline deadline(meeting.timeout);
  std::vector<Arrival> arrivals{self};
  for (int rank = 1; rank < meeting.size; ++rank) {
    const auto bytes = meeting.store.wait(arrival_key(meeting, rank), deadline.left());
    if (!bytes) throw_verdict(meeting, refusal_of_absentee(meeting, rank));
    arrivals.push_back(Arrival::decode(*bytes));
    if (std::string verdict = refusal_of_misfit(self, arrivals.back(), rank); !verdict.empty())
      return verdict;
  }
  return acceptance(random_token(), arrivals);
}

std::string await_verdict(const Meeting& meeting, const Arrival& self) {
  meeting.store.set(arrival_key(meeting, meeting.rank), self.encode());
  if (auto verdict = meeting.store.wait(verdict_key(meeting), meeting.timeout)) return *verdict;
  for (int rank = 1; rank < meeting.size; ++rank) {
    if (!meeting.store.wait(arrival_key(meeting, rank), Seconds(0)))
      return refusal_of_absentee(meeting, rank);
  }
  return refusal_of_absentee(meeting, 0);
}

}  // namespace

std::vector<int> Roster::hosts() const {
  std::vector<int> numbers;
  numbers.reserve(members.size());
  for (const Member& member : members) numbers.push_back(member.host);
  return numbers;
}

Roster meet(const Meeting& meeting, Member self) {
  const Arrival arrival = Arrival::of(meeting, self);
  if (needs_tree(meeting.size)) return meet_in_tree(meeting, arrival);
  if (meeting.rank != 0) return roster_in(meeting, await_verdict(meeting, arrival));
  const std::string verdict = gather_verdict(meeting, arrival);
  meeting.store.set(verdict_key(meeting), verdict);
  return roster_in(meeting, verdict);
}

}  // namespace lockstep
