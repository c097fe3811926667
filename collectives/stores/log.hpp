// A log in a store: the keys NAME0, NAME1, ..., each set once and in order to a short value that is not
// empty.
//
// Any store can hold one, at a request for each entry. A served store takes one request for many, which helps
// a reader that comes late, and writers that all come at once.
#pragma once

#include <vector>

#include <lockstep/store.hpp>

#include "lib/deadline.hpp"

namespace lockstep {

/// Consecutive, from the index `from` of the call that returns them.
using LogEntries = std::vector<std::string>;

/// Puts the value in the first free place from there on, unless it finds an equal one on the way. The result
/// ends with the value, unless there was too much before it; then call again from further on.
LogEntries append_to_log(Store& store, const std::string& name, std::size_t from, const std::string& value);

/// Waits for the entry at `from`. A store that can bring many at once adds those that follow it.
LogEntries read_log(Store& store, const std::string& name, std::size_t from, Seconds span);

/// A store with its own way to do both.
class LogStore {
 public:
  virtual ~LogStore() = default;
  virtual LogEntries append(const std::string& name, std::size_t from, const std::string& value) = 0;
  virtual LogEntries read(const std::string& name, std::size_t from, Seconds span) = 0;
};

std::string log_key(const std::string& name, std::size_t index);
/// Those that are there now, for whoever serves a table.
LogEntries entries_in(Store& table, const std::string& name, std::size_t from);

}  // namespace lockstep
