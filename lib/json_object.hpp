// A JSON object with named fields. It keeps the JSON library's header out of every other file.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

class Record {
 public:
  Record();
  /// Starts with the field "kind".
  explicit Record(std::string_view kind);
  Record(const Record& other);
  Record(Record&& other) noexcept;
  Record& operator=(Record other) noexcept;
  ~Record();

  /// Refuses anything but one JSON object.
  static Record parse(std::string_view json);
  /// One line, without its end. Non-finite numbers become null, and bytes that are not UTF-8 become U+FFFD.
  [[nodiscard]] std::string json() const;

  Record& set(std::string_view key, std::string_view value);
  Record& set(std::string_view key, const Record& value);
  Record& set(std::string_view key, const std::vector<Record>& values);
  Record& set(std::string_view key, const std::vector<std::string>& values);
  Record& set(std::string_view key, const std::vector<std::int64_t>& values);
  Record& set(std::string_view key, const std::vector<double>& values);
  Record& set(std::string_view key, std::floating_point auto value) { return set_number(key, value); }
  template <std::integral T>
  Record& set(std::string_view key, T value) {
    if constexpr (std::is_same_v<T, bool>) {
      return set_flag(key, value);
    } else {
      return set_integer(key, static_cast<std::int64_t>(value));
    }
  }

  [[nodiscard]] bool has(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> keys() const;
  /// Empty when there is none.
  [[nodiscard]] std::string kind() const;

  // Each refuses a field that is missing or has another type. number() reads null as NaN.
  [[nodiscard]] std::string text(std::string_view key) const;
  [[nodiscard]] std::int64_t integer(std::string_view key) const;
  [[nodiscard]] double number(std::string_view key) const;
  [[nodiscard]] bool flag(std::string_view key) const;
  [[nodiscard]] Record object(std::string_view key) const;
  [[nodiscard]] std::vector<Record> objects(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> texts(std::string_view key) const;
  [[nodiscard]] std::vector<std::int64_t> integers(std::string_view key) const;

 private:
  Record& set_number(std::string_view key, double value);
  Record& set_integer(std::string_view key, std::int64_t value);
  Record& set_flag(std::string_view key, bool value);

  struct Fields;
  std::unique_ptr<Fields> fields_;
};

/// Where a producer sends its records.
using RecordSink = std::function<void(const Record&)>;

}  // namespace lockstep
