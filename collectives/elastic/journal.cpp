#include "collectives/elastic/journal.hpp"

#include "collectives/stores/log.hpp"

namespace lockstep::elastic {
namespace {

constexpr const char* log_name = "elastic/event/";
/// While more workers than this are yet to speak, a reader sleeps until all may have, but not for long: one
/// event can break a generation, or drop them all.
constexpr std::size_t most_read_singly = 8;
constexpr Seconds longest_lag{0.1};

}  // namespace

std::size_t Journal::events() const {
  const std::scoped_lock lock(mutex_);
  return events_;
}

Journal::View Journal::view() const {
  const std::scoped_lock lock(mutex_);
  return {roll_, events_};
}

void Journal::apply(std::size_t index, const std::string& text) {
  const Event event = Event::decode(text);
  const std::scoped_lock lock(mutex_);
  if (index != events_) return;
  ++events_;
  roll_.apply(event);
  if (observer_) observer_(event, roll_);
}

void Journal::append(const Event& event) {
  const std::string text = event.encode();
  // An equal event of another's does as well as ours, and every worker says the same to configure.
  std::size_t index = event.kind == Event::Kind::configure ? 0 : events();
  for (bool is_there = false; !is_there;) {
    for (const std::string& held : append_to_log(*store_, log_name, index, text)) {
      apply(index++, held);
      is_there = held == text;
    }
  }
}

bool Journal::follow(Seconds span) { return follow_after(events(), span); }

std::size_t Journal::events_to_skip(std::size_t seen) const {
  const std::scoped_lock lock(mutex_);
  const auto awaited = static_cast<std::size_t>(roll_.awaited());
  return seen == events_ && awaited > most_read_singly ? awaited - 1 : 0;
}

bool Journal::follow_after(std::size_t seen, Seconds span) {
  const std::size_t skipped = events_to_skip(seen);
  const LogEntries entries =
      read_log(*store_, log_name, seen, skipped + 1, skipped > 0 ? std::min(span, longest_lag) : span);
  for (const std::string& text : entries) apply(seen++, text);
  return !entries.empty();
}

}  // namespace lockstep::elastic
