#pragma once

#include <functional>

#include "lib/json_object.hpp"

namespace lockstep {

/// One line of the results file: a JSON object whose first field is its kind.
class Record : public JsonObject {
 public:
  explicit Record(std::string_view kind) { set("kind", kind); }
  /// Only for decoding one that a worker made.
  Record() = default;

  [[nodiscard]] std::string kind() const { return text("kind"); }

  template <class Value>
  Record& set(std::string_view key, const Value& value) {
    JsonObject::set(key, value);
    return *this;
  }
};

/// Where a producer sends its records.
using RecordSink = std::function<void(const Record&)>;

}  // namespace lockstep
