#include "collectives/elastic/entry.hpp"

#include "collectives/engines/engine.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::elastic {
namespace {

/// Without its worker.
std::string text_of_event(const Event& event) {
  const Rules& rules = event.rules;
  return fmt::format("{} {} {} {} {} {} {} {} {} {}", static_cast<int>(event.kind), event.generation,
                     event.steps, rules.initial_ranks, rules.min_ranks, rules.max_ranks, rules.max_resets,
                     rules.wait_for_minimum_ms, event.keeps, event.suspect);
}

constexpr std::size_t fields_of_event = 10;

Event event_in(const std::vector<std::int64_t>& fields) {
  return {.kind = std::min(static_cast<Event::Kind>(fields[0]), Event::Kind::finish),
          .generation = fields[1],
          .steps = fields[2],
          .rules = {fields[3], fields[4], fields[5], fields[6], fields[7]},
          .keeps = fields[8],
          .suspect = fields[9]};
}

}  // namespace

// Each kind of event is its fields, and then the first and last worker of each run.
std::string encode_entry(const std::vector<Event>& events) {
  std::map<std::string, std::set<WorkerId>> kinds;
  for (const Event& event : events) kinds[text_of_event(event)].insert(event.worker);
  std::vector<std::string> parts;
  for (const auto& [text, workers] : kinds) {
    std::string& part = parts.emplace_back(text);
    for (auto next = workers.begin(); next != workers.end();) {
      const WorkerId first = *next++;
      WorkerId last = first;
      while (next != workers.end() && *next - 1 == last) last = *next++;
      part += fmt::format(" {} {}", first, last);
    }
  }
  return join(parts, ";");
}

std::vector<Event> decode_entry(const std::string& text) {
  std::vector<Event> events;
  for (const std::string& part : split(text, ';')) {
    std::vector<std::int64_t> fields;
    for (const std::string& word : split(part, ' ')) fields.push_back(to_integer(word).value_or(-1));
    for (std::size_t run = fields_of_event; run + 1 < fields.size(); run += 2) {
      Event event = event_in(fields);
      for (event.worker = fields[run]; std::ssize(events) < max_ranks; ++event.worker) {
        events.push_back(event);
        if (event.worker >= fields[run + 1]) break;
      }
    }
  }
  if (encode_entry(events) != text)
    refuse("the job's journal holds an event that this version of Lockstep does not know");
  return events;
}

}  // namespace lockstep::elastic
