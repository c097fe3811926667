// A JSON object with named fields. It keeps the JSON library's header out of every other file.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

class JsonObject {
 public:
  JsonObject();
  JsonObject(const JsonObject& other);
  JsonObject(JsonObject&& other) noexcept;
  JsonObject& operator=(JsonObject other) noexcept;
  ~JsonObject();

  /// Refuses anything but one JSON object.
  static JsonObject parse(std::string_view json);
  /// One line, without its end. Non-finite numbers become null, and bytes that are not UTF-8 become U+FFFD.
  [[nodiscard]] std::string json() const;

  JsonObject& set(std::string_view key, std::string_view value);
  JsonObject& set(std::string_view key, const JsonObject& value);
  JsonObject& set(std::string_view key, const std::vector<JsonObject>& values);
  JsonObject& set(std::string_view key, const std::vector<std::string>& values);
  JsonObject& set(std::string_view key, const std::vector<std::int64_t>& values);
  JsonObject& set(std::string_view key, const std::vector<double>& values);
  JsonObject& set(std::string_view key, std::floating_point auto value) { return store<double>(key, value); }
  template <std::integral T>
  JsonObject& set(std::string_view key, T value) {
    return store(key, static_cast<std::conditional_t<std::is_same_v<T, bool>, bool, std::int64_t>>(value));
  }

  [[nodiscard]] bool has(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> keys() const;

  // Each refuses a field that is missing or has another type. number() reads null as NaN.
  [[nodiscard]] std::string text(std::string_view key) const;
  [[nodiscard]] std::int64_t integer(std::string_view key) const;
  [[nodiscard]] double number(std::string_view key) const;
  [[nodiscard]] bool flag(std::string_view key) const;
  [[nodiscard]] JsonObject object(std::string_view key) const;
  [[nodiscard]] std::vector<JsonObject> objects(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> texts(std::string_view key) const;
  [[nodiscard]] std::vector<std::int64_t> integers(std::string_view key) const;

 private:
  template <class Value>
  JsonObject& store(std::string_view key, const Value& value);

  struct Fields;
  std::unique_ptr<Fields> fields_;
};

}  // namespace lockstep
