#include "suites/conformance/judge/gate.hpp"

#include <fmt/core.h>

#include "lib/os/machine.hpp"
#include "lib/text.hpp"
#include "suites/conformance/cases/layout.hpp"

namespace lockstep::conformance {
namespace {

/// However slow the start was, something is checked.
constexpr std::size_t always_admitted = 100;
constexpr int strikes_for_a_hang = 4;
constexpr int strikes_for_one_collective = 12;
constexpr int strikes_for_all = 36;
/// An engine may stage a whole buffer, and the machine has other work.
constexpr std::uint64_t memory_margin = 3;

}  // namespace

Gate::Gate(std::optional<Seconds> time_limit)
    : deadline_(time_limit.value_or(Deadline::longest)), memory_(available_memory()) {}

bool Gate::admits(const Case& c) {
  const std::string reason = objection(c);
  reason.empty() ? void(++admitted_) : count(reason);
  return reason.empty();
}

std::string Gate::objection(const Case& c) const {
  if (!closed_.empty()) return closed_;
  if (admitted_ >= always_admitted && deadline_.left().count() <= (1 - share_) * deadline_.seconds()) {
    return fmt::format("they did not fit in the time limit of {:.0f} s", deadline_.seconds());
  }
  if (bytes_at_once(c) * static_cast<std::uint64_t>(c.ranks) * memory_margin > memory_) {
    return fmt::format("their buffers would take over a third of the {} of free memory",
                       format_size(memory_));
  }
  for (const KnownBug& bug : fatal_bugs_) {
    if (bug.describes(c)) return fmt::format("the known bug {} would end the workers again", bug.id);
  }
  const auto strikes = strikes_.find(c.collective);
  if (strikes != strikes_.end() && strikes->second >= strikes_for_one_collective) {
    return fmt::format("{} kept ending the workers", name_of(c.collective));
  }
  return "";
}

void Gate::learn(const Case& c, const Cause& cause) {
  if (!is_fatal(cause.symptom)) return;
  if (cause.known) {
    if (cause.cases == 1) fatal_bugs_.push_back(*cause.known);
    return;
  }
  const int strikes = cause.symptom >= Symptom::hang ? strikes_for_a_hang : 1;
  strikes_[c.collective] += strikes;
  all_strikes_ += strikes;
  if (all_strikes_ >= strikes_for_all) close("the workers kept ending");
}

std::vector<std::string> Gate::left_out() const {
  std::vector<std::string> lines;
  for (const auto& [reason, cases] : refused_) {
    lines.push_back(fmt::format("{} case{}: {}", cases, cases == 1 ? "" : "s", reason));
  }
  return lines;
}

}  // namespace lockstep::conformance
