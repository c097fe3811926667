#include "lib/json_object.hpp"

#include <nlohmann/json.hpp>

#include <functional>
#include <limits>

#include "lib/fail.hpp"

namespace lockstep {

using Json = nlohmann::ordered_json;

struct JsonObject::Fields {
  Json json = Json::object();

  template <class Test>
  const Json& find(std::string_view key, std::string_view expected, Test is_expected) const {
    const auto field = json.find(std::string(key));
    if (field == json.end()) refuse("the field '{}' is missing", key);
    if (!std::invoke(is_expected, *field)) refuse("the field '{}' is not {}", key, expected);
    return *field;
  }

  template <class Test>
  const Json& find_list(std::string_view key, std::string_view expected, Test is_element) const {
    return find(key, expected, [&](const Json& value) {
      return value.is_array() && std::all_of(value.begin(), value.end(), std::mem_fn(is_element));
    });
  }
};

JsonObject::JsonObject() : fields_(std::make_unique<Fields>()) {}
JsonObject::JsonObject(const JsonObject& other) : fields_(std::make_unique<Fields>(*other.fields_)) {}
JsonObject::JsonObject(JsonObject&& other) noexcept = default;
JsonObject::~JsonObject() = default;

JsonObject& JsonObject::operator=(JsonObject other) noexcept {
  fields_ = std::move(other.fields_);
  return *this;
}

JsonObject JsonObject::parse(std::string_view json) {
  // Copying a value recurses, so depth is bounded before anything is built.
  constexpr int deepest = 64;
  const auto bound_depth = [&](int depth, Json::parse_event_t, Json&) {
    if (depth > deepest) refuse("not readable JSON: nested more than {} deep", int{deepest});
    return true;
  };
  JsonObject result;
  try {
    result.fields_->json = Json::parse(json, bound_depth);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    refuse("not valid JSON: {}", reason.substr(reason.find("] ") + 2, 200));
  }
  if (!result.fields_->json.is_object()) refuse("not a JSON object");
  return result;
}

std::string JsonObject::json() const {
  return fields_->json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <class Value>
JsonObject& JsonObject::store(std::string_view key, const Value& value) {
  fields_->json[std::string(key)] = value;
  return *this;
}
template JsonObject& JsonObject::store(std::string_view, const double&);
template JsonObject& JsonObject::store(std::string_view, const std::int64_t&);
template JsonObject& JsonObject::store(std::string_view, const bool&);

JsonObject& JsonObject::set(std::string_view key, std::string_view value) { return store(key, value); }

JsonObject& JsonObject::set(std::string_view key, const JsonObject& value) {
  return store(key, value.fields_->json);
}

JsonObject& JsonObject::set(std::string_view key, const std::vector<JsonObject>& values) {
  Json& list = fields_->json[std::string(key)] = Json::array();
  for (const JsonObject& value : values) list.push_back(value.fields_->json);
  return *this;
}

JsonObject& JsonObject::set(std::string_view key, const std::vector<std::string>& values) {
  return store(key, values);
}

JsonObject& JsonObject::set(std::string_view key, const std::vector<std::int64_t>& values) {
  return store(key, values);
}

JsonObject& JsonObject::set(std::string_view key, const std::vector<double>& values) {
  return store(key, values);
}

bool JsonObject::has(std::string_view key) const { return fields_->json.contains(std::string(key)); }

std::vector<std::string> JsonObject::keys() const {
  std::vector<std::string> names;
  for (auto field = fields_->json.begin(); field != fields_->json.end(); ++field)
    names.push_back(field.key());
  return names;
}

std::string JsonObject::text(std::string_view key) const {
  return fields_->find(key, "text", &Json::is_string).get<std::string>();
}

std::int64_t JsonObject::integer(std::string_view key) const {
  return fields_->find(key, "a whole number", &Json::is_number_integer).get<std::int64_t>();
}

double JsonObject::number(std::string_view key) const {
  const Json& value =
      fields_->find(key, "a number", [](const Json& v) { return v.is_number() || v.is_null(); });
  return value.is_null() ? std::numeric_limits<double>::quiet_NaN() : value.get<double>();
}

bool JsonObject::flag(std::string_view key) const {
  return fields_->find(key, "true or false", &Json::is_boolean).get<bool>();
}

JsonObject JsonObject::object(std::string_view key) const {
  JsonObject result;
  result.fields_->json = fields_->find(key, "an object", &Json::is_object);
  return result;
}

std::vector<JsonObject> JsonObject::objects(std::string_view key) const {
  std::vector<JsonObject> results;
  for (const Json& value : fields_->find_list(key, "a list of objects", &Json::is_object)) {
    results.emplace_back().fields_->json = value;
  }
  return results;
}

std::vector<std::string> JsonObject::texts(std::string_view key) const {
  return fields_->find_list(key, "a list of texts", &Json::is_string).get<std::vector<std::string>>();
}

std::vector<std::int64_t> JsonObject::integers(std::string_view key) const {
  return fields_->find_list(key, "a list of whole numbers", &Json::is_number_integer)
      .get<std::vector<std::int64_t>>();
}

}  // namespace lockstep
