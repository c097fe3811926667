// A transaction of etcd: if all conditions hold, one list of steps, and otherwise the other.
#pragma once

#include "collectives/stores/etcd/gateway.hpp"

namespace lockstep::etcd {

struct Entry {
  std::string value;
  /// How often it has been written, and when last. Both are zero for a key that does not exist.
  std::int64_t version = 0;
  std::int64_t revision = 0;
};

JsonObject has_version(const std::string& key, std::int64_t version);
JsonObject has_revision(const std::string& key, std::int64_t revision);
JsonObject has_value(const std::string& key, const std::string& value);
/// A folder is a prefix that ends in '/'.
JsonObject is_empty(const std::string& folder);

JsonObject get(const std::string& key);
JsonObject put(const std::string& key, const std::string& value, std::int64_t lease);
JsonObject erase(const std::string& key);

struct Transaction {
  struct Result {
    bool succeeded = false;
    /// What each get() of the list that ran found.
    std::vector<Entry> entries;
  };

  Result run(Gateway& gateway, const Deadline& deadline) const;

  std::vector<JsonObject> conditions;
  std::vector<JsonObject> then;
  std::vector<JsonObject> otherwise;
};

}  // namespace lockstep::etcd
