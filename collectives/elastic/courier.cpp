#include "collectives/elastic/courier.hpp"

#include "collectives/elastic/entry.hpp"
#include "lib/fail.hpp"

namespace lockstep::elastic {

void deliver(Relay relay, Journal& journal, Store& store, RunningClock::time_point since,
             const std::atomic<bool>& hurry) {
  using Do = Relay::Move::Kind;
  // A wait for a ballot does not end when the journal says that its worker has died.
  constexpr Seconds longest_slice{0.1};
  Seconds slice{0.002};
  while (true) {
    const auto [roll, seen] = journal.view();
    const Relay::Move move =
        relay.next(roll, hurry ? Deadline::longest : Seconds(RunningClock::now() - since));
    const std::string key = fmt::format("generation{}/ballot/{}", roll.generation().number, move.position);
    switch (move.kind) {
      case Do::collect: {
        const auto ballot = store.wait(key, std::min(slice, move.span));
        relay.take(move, decode_entry(ballot.value_or("")));
        if (!ballot) slice = std::min(2 * slice, longest_slice);
        break;
      }
      case Do::post:
        store.set(key, encode_entry(relay.events()));
        break;
      case Do::wait:
        journal.follow_after(seen, std::min(longest_slice, move.span));
        break;
      case Do::append:
        return journal.append_if(relay.events(), [&](const GroupState& now) { return !relay.is_over(now); });
      case Do::rest:
        return;
    }
  }
}

}  // namespace lockstep::elastic
