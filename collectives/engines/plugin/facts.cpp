#include "collectives/engines/plugin/facts.hpp"

#include <exception>

namespace lockstep {
namespace {

void (*facts_sink)(const GroupFacts& facts) = nullptr;

}  // namespace

void send_facts_to(void (*sink)(const GroupFacts& facts)) { facts_sink = sink; }

bool facts_are_wanted() { return facts_sink != nullptr; }

void report_facts(const lockstep_plugin& table, lockstep_group& group, const std::string& method) noexcept {
  if (table.facts == nullptr || !facts_are_wanted()) return;
  try {
    GroupFacts facts{method, group.size};
    const auto note = [](void* context, const char* name, const char* value) {
      if (name != nullptr && value != nullptr) static_cast<GroupFacts*>(context)->values[name].insert(value);
    };
    table.facts(&group, note, &facts);
    facts_sink(facts);
  } catch (const std::exception&) {
    // The launcher has gone, and nobody is left to want them.
  }
}

}  // namespace lockstep
