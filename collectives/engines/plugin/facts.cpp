#include "collectives/engines/plugin/facts.hpp"

#include <map>
#include <mutex>
#include <set>
#include <utility>

namespace lockstep {
namespace {

using Facts = std::map<std::string, std::set<std::string>>;

constexpr std::string_view rank_facts_kind = "rank_facts";

RecordSink& facts_sink() {
  static RecordSink sink;
  return sink;
}

struct Gathered {
  std::mutex mutex;
  std::map<std::pair<std::string, std::int64_t>, Facts> by_method_and_size;
};

Gathered& gathered() {
  static Gathered all;
  return all;
}

std::vector<std::string> as_list(const std::set<std::string>& values) {
  return {values.begin(), values.end()};
}

Record as_record(const Facts& facts) {
  Record record;
  for (const auto& [name, values] : facts) record.set(name, as_list(values));
  return record;
}

}  // namespace

void send_facts_to(RecordSink sink) { facts_sink() = std::move(sink); }

bool facts_are_wanted() { return facts_sink() != nullptr; }

void report_facts(const lockstep_plugin& table, lockstep_group& group, const std::string& method) noexcept {
  if (table.facts == nullptr || !facts_are_wanted()) return;
  try {
    Facts facts;
    const auto note = [](void* context, const char* name, const char* value) {
      if (name != nullptr && value != nullptr) (*static_cast<Facts*>(context))[name].insert(value);
    };
    table.facts(&group, note, &facts);
    facts_sink()(Record(rank_facts_kind)
                     .set("method", method)
                     .set("ranks", group.size)
                     .set("facts", as_record(facts)));
  } catch (const std::exception&) {
    // The launcher has gone, and nobody is left to want them.
  }
}

bool gather_facts(const Record& record) {
  if (record.kind() != rank_facts_kind) return false;
  const std::scoped_lock lock(gathered().mutex);
  Facts& facts = gathered().by_method_and_size[{record.text("method"), record.integer("ranks")}];
  const Record said = record.object("facts");
  for (const std::string& name : said.keys()) {
    for (const std::string& value : said.texts(name)) facts[name].insert(value);
  }
  return true;
}

std::vector<Record> take_gathered_facts() {
  const std::scoped_lock lock(gathered().mutex);
  std::vector<Record> records;
  for (auto& [group, facts] : std::exchange(gathered().by_method_and_size, {})) {
    Record& record = records.emplace_back("group");
    record.set("method", group.first).set("ranks", group.second);
    for (const std::string name : {"transport", "device"}) {
      record.set(name + "s", as_list(facts[name]));
      facts.erase(name);
    }
    record.set("facts", as_record(facts));
  }
  return records;
}

}  // namespace lockstep
