#include "launch/host_records.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "launch/hosts/cluster_facts.hpp"
#include "lib/results/results_file.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

using NamedValues = std::map<std::string, std::string>;

constexpr std::size_t most_named = 8;

std::string some_of(std::vector<std::string> names) {
  if (names.size() <= most_named) return join(names, ", ");
  const std::size_t rest = names.size() - most_named;
  names.resize(most_named);
  return fmt::format("{} and {} more", join(names, ", "), rest);
}

/// Nothing if all agree. The most common value comes first.
std::optional<Record> compare_hosts(const std::vector<HostInfo>& hosts, NamedValues HostInfo::*group,
                                    const std::string& name) {
  std::map<std::string, std::vector<std::string>> by_value;
  for (const HostInfo& info : hosts) {
    const NamedValues& values = info.*group;
    by_value[values.contains(name) ? values.at(name) : ""].push_back(info.host);
  }
  if (by_value.size() < 2) return std::nullopt;
  std::vector<std::pair<std::string, std::vector<std::string>>> sorted(by_value.begin(), by_value.end());
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const auto& a, const auto& b) { return a.second.size() > b.second.size(); });
  std::vector<JsonObject> values;
  std::vector<std::string> phrases;
  for (const auto& [value, names] : sorted) {
    values.push_back(JsonObject().set("value", value).set("hosts", names));
    phrases.push_back(fmt::format("{} on {}", value.empty() ? "none" : value, some_of(names)));
  }
  return Record("host_difference")
      .set("what", name)
      .set("values", values)
      .set("message", fmt::format("hosts differ in {}: {}", name, join(phrases, "; ")));
}

}  // namespace

Record host_record(const HostInfo& info) {
  return Record("host")
      .set("cpu", info.cpu)
      .set("cores", info.cores)
      .set("memory_bytes", info.memory_bytes)
      .set("versions", object_of(info.versions))
      .set("variables", object_of(info.variables))
      .set("host", info.host)
      .set("slots", info.slots);
}

Record gpu_record(const HostGpus& gpus) {
  Record record = Record("gpus").set("host", gpus.host).set("present", gpus.present);
  return record.set("granted", gpus.granted).set("usable", gpus.usable).set("trouble", gpus.trouble);
}

std::vector<Record> take_group_records(ClusterFacts& facts) {
  std::vector<Record> records;
  for (auto& [group, values] : std::exchange(facts.groups, {})) {
    Record& record = records.emplace_back("group").set("method", group.first).set("ranks", group.second);
    for (const std::string name : {"transport", "device"}) {
      record.set(name + "s", std::vector(values[name].begin(), values[name].end()));
      values.erase(name);
    }
    JsonObject others;
    for (const auto& [name, said] : values) others.set(name, std::vector(said.begin(), said.end()));
    record.set("facts", others);
  }
  return records;
}

std::vector<Record> differences_between(const std::vector<HostInfo>& hosts) {
  std::vector<Record> differences;
  for (const auto group : {&HostInfo::versions, &HostInfo::variables}) {
    std::set<std::string> names;
    for (const HostInfo& info : hosts) {
      for (const auto& [name, value] : info.*group) names.insert(name);
    }
    for (const std::string& name : names) {
      if (const auto difference = compare_hosts(hosts, group, name)) differences.push_back(*difference);
    }
  }
  return differences;
}

}  // namespace lockstep::launch
