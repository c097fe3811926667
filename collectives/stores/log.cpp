#include "collectives/stores/log.hpp"

namespace lockstep {
namespace {

/// Well within one reply of a served store.
constexpr std::size_t most_log_bytes = std::size_t{256} << 10;

}  // namespace

std::string log_key(const std::string& name, std::size_t index) { return name + std::to_string(index); }

LogEntries append_to_log(Store& store, const std::string& name, std::size_t from, const std::string& value) {
  if (auto* log_store = dynamic_cast<LogStore*>(&store)) return log_store->append(name, from, value);
  LogEntries entries;
  for (std::size_t bytes = 0; bytes < most_log_bytes; bytes += entries.back().size() + 1) {
    entries.push_back(store.compare_and_swap(log_key(name, from + entries.size()), "", value));
    if (entries.back() == value) break;
  }
  return entries;
}

LogEntries read_log(Store& store, const std::string& name, std::size_t from, Seconds span) {
  if (auto* log_store = dynamic_cast<LogStore*>(&store)) return log_store->read(name, from, span);
  const auto entry = store.wait(log_key(name, from), span);
  return entry ? LogEntries{*entry} : LogEntries();
}

LogEntries entries_in(Store& table, const std::string& name, std::size_t from) {
  LogEntries entries;
  for (std::size_t bytes = 0; bytes < most_log_bytes; bytes += entries.back().size() + 1) {
    auto entry = table.wait(log_key(name, from + entries.size()), Seconds(0));
    if (!entry) break;
    entries.push_back(std::move(*entry));
  }
  return entries;
}

}  // namespace lockstep
