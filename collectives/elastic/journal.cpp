#include "collectives/elastic/journal.hpp"

namespace lockstep::elastic {
namespace {

std::string key_of(std::size_t index) { return "elastic/event/" + std::to_string(index); }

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
  // Each swap that is lost is won by another, and an equal event of another's does as well as ours.
  for (std::string held; held != text;) {
    const std::size_t index = events();
    held = store_->compare_and_swap(key_of(index), "", text);
    apply(index, held);
  }
}

bool Journal::follow(Seconds span) { return follow_after(events(), span); }

bool Journal::follow_after(std::size_t seen, Seconds span) {
  const auto text = store_->wait(key_of(seen), span);
  if (text) apply(seen, *text);
  return text.has_value();
}

}  // namespace lockstep::elastic
