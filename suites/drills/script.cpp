#include "suites/drills/script.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <span>

#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::drill {
namespace {

// In the order of the enums.
constexpr std::array action_names{"kill", "term", "stall", "freeze", "wake", "join"};
constexpr std::array phase_names{"start",  "epoch",  "backward", "window", "collective", "last-collective",
                                 "update", "commit", "abort",    "reset",  "transfer"};

constexpr std::size_t most_faults = 1000;
constexpr std::int64_t highest_rank = (1 << 20) - 1;
constexpr std::int64_t highest_step = std::int64_t{1} << 40;
constexpr std::chrono::microseconds longest_delay = std::chrono::seconds(10);

/// Takes what follows the first `mark` off the text.
std::optional<std::string_view> cut_at(std::string_view& text, char mark) {
  const std::size_t place = text.find(mark);
  if (place == std::string_view::npos) return std::nullopt;
  const std::string_view rest = text.substr(place + 1);
  text = text.substr(0, place);
  return rest;
}

template <class Enum>
Enum read_name(std::string_view text, std::span<const char* const> names, const char* what) {
  const auto found = std::find(names.begin(), names.end(), text);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  refuse("unknown {} '{}'; choose from {}", what, text,
         join(std::vector<std::string>(names.begin(), names.end()), ", "));
}

std::int64_t read_count(std::string_view text, std::int64_t least, std::int64_t most, const char* what) {
  const auto count = to_integer(text);
  if (!count || *count < least || *count > most)
    refuse("{} is a whole number from {} to {}, not '{}'", what, least, most, text);
  return *count;
}

std::vector<int> read_ranks(std::string_view text) {
  std::vector<int> ranks;
  std::set<int> seen;
  for (std::optional<std::string_view> rest = text; rest;) {
    std::string_view word = *rest;
    rest = cut_at(word, '+');
    ranks.push_back(static_cast<int>(read_count(word, 0, highest_rank, "a rank")));
    if (!seen.insert(ranks.back()).second) refuse("rank {} is named twice", ranks.back());
  }
  return ranks;
}

std::chrono::microseconds read_delay(std::string_view text) {
  if (!text.ends_with("us") && !text.ends_with("ms")) refuse("a delay ends in us or ms, as in +300us");
  const std::int64_t unit = text.ends_with("ms") ? 1000 : 1;
  text.remove_suffix(2);
  return std::chrono::microseconds(unit * read_count(text, 0, longest_delay.count() / unit, "a delay"));
}

Fault read_fault(std::string_view text) {
  std::optional<std::string_view> when = cut_at(text, '@');
  if (!when) refuse("write ACTION:RANK@STEP:PHASE, as in kill:1@5:collective");
  const auto ranks = cut_at(text, ':');
  const auto delay = cut_at(*when, '+');
  auto phase = cut_at(*when, ':');

  Fault fault{.action = read_name<Action>(text, action_names, "action")};
  if (!phase && !when->empty() && when->front() >= 'a') {
    phase = when;
  } else {
    fault.step = read_count(*when, 1, highest_step, "a step");
  }
  if (fault.action == Action::join) {
    if (ranks || phase || delay) refuse("a join takes only a step, as in join@9");
    return fault;
  }
  if (!ranks) refuse("name a rank, as in {}:1@5", text);
  fault.ranks = read_ranks(*ranks);
  if (phase) fault.phase = read_name<Phase>(*phase, phase_names, "phase");
  if (delay) fault.delay = read_delay(*delay);
  if (fault.step == 0 && !fault.is_in_reset()) refuse("give a step, as in @5:{}", *phase);
  if (fault.step != 0 && fault.is_in_reset() && fault.phase != Phase::transfer)
    refuse("it strikes in the next reset, so it takes no step: write @{}", *phase);
  return fault;
}

std::string objection_to(const Fault& fault, const JobTraits& traits, bool follows_loss) {
  if (fault.step > traits.steps) return fmt::format("the job has {} steps", traits.steps);
  if (!fault.ranks.empty() && std::ranges::max(fault.ranks) >= traits.ranks)
    return fmt::format("the ranks are 0 to {}", traits.ranks - 1);
  if (fault.is_loss() && traits.reforms && std::ssize(fault.ranks) == traits.ranks)
    return "it leaves no worker to hold the state";
  if (!traits.reforms && (fault.is_in_reset() || fault.action == Action::wake))
    return "this method restarts from a checkpoint, and has no reset in place";
  if ((fault.awaits_newcomer() || fault.action == Action::wake) && !traits.takes_newcomers)
    return "this method takes no newcomers";
  if ((fault.awaits_newcomer() || fault.phase == Phase::abort) && !follows_loss)
    return "it needs a kill, freeze or wake before it";
  return {};
}

}  // namespace

std::string_view name_of(Action action) { return action_names.at(static_cast<std::size_t>(action)); }
std::string_view name_of(Phase phase) { return phase_names.at(static_cast<std::size_t>(phase)); }

std::string Fault::text() const {
  std::string text(name_of(action));
  for (std::size_t i = 0; i < ranks.size(); ++i) text += fmt::format("{}{}", i == 0 ? ':' : '+', ranks[i]);
  text += step > 0 ? fmt::format("@{}", step) : "@";
  if (phase != Phase::start) text += fmt::format("{}{}", step > 0 ? ":" : "", name_of(phase));
  return delay.count() == 0 ? text : fmt::format("{}+{}us", text, delay.count());
}

int Fault::bystander() const {
  int rank = 0;
  while (std::ranges::count(ranks, rank) > 0) ++rank;
  return rank;
}

Script parse_script(std::string_view text) {
  Script script;
  std::int64_t latest = 0;
  for (const std::string& part : split(text, ',')) {
    if (script.size() == most_faults) refuse("a script takes up to {} faults", most_faults);
    try {
      const std::int64_t step = script.emplace_back(read_fault(trim(part))).step;
      if (step != 0 && step < latest)
        refuse("faults strike in order, and one before it is at step {}", latest);
      latest = std::max(latest, step);
    } catch (const Error& error) {
      refuse("the fault '{}': {}", trim(part), error.what());
    }
  }
  if (script.empty()) refuse("the script is empty");
  return script;
}

std::string text_of(const Script& script) {
  std::vector<std::string> parts;
  for (const Fault& fault : script) parts.push_back(fault.text());
  return join(parts, ",");
}

void check_script(const Script& script, const JobTraits& traits) {
  bool follows_loss = false;
  for (const Fault& fault : script) {
    const std::string objection = objection_to(fault, traits, follows_loss);
    if (!objection.empty()) refuse("the fault '{}' cannot strike: {}", fault.text(), objection);
    follows_loss = follows_loss || (fault.is_loss() && fault.action != Action::term);
  }
}

}  // namespace lockstep::drill
