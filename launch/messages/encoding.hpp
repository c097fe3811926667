// Turns a plain struct into bytes and back, for another process of the same build. Nothing stored uses it.
#pragma once

#include <cereal/archives/portable_binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/chrono.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>

#include <sstream>

#include "launch/messages/fields.hpp"
#include "lib/fail.hpp"
#include "lib/results/record.hpp"
#include "lib/sealing.hpp"

namespace cereal {

template <class Archive, lockstep::launch::PlainStruct Struct>
void serialize(Archive& archive, Struct& value) {
  lockstep::launch::with_fields(value, archive);
}

/// A worker may make a record for the results file.
template <class Archive>
std::string save_minimal(const Archive& /*archive*/, const lockstep::Record& record) {
  return record.json();
}
template <class Archive>
void load_minimal(const Archive& /*archive*/, lockstep::Record& record, const std::string& json) {
  static_cast<lockstep::JsonObject&>(record) = lockstep::JsonObject::parse(json);
}

}  // namespace cereal

namespace lockstep::launch {

template <class Message>
std::string encode(const Message& message) {
  std::ostringstream bytes;
  cereal::PortableBinaryOutputArchive{bytes}(message);
  return std::move(bytes).str();
}

/// Refuses bytes that are not one whole message, such as an alternative that a variant does not have.
template <class Message>
Message decode(std::string_view encoded) {
  std::istringstream bytes{std::string(encoded)};
  Message message{};
  try {
    cereal::PortableBinaryInputArchive{bytes}(message);
  } catch (const std::exception& error) {
    refuse("a message cannot be read: {}", error.what());
  }
  if (bytes.peek() != EOF) refuse("a message is longer than its kind allows");
  return message;
}

/// The same in base64, for a line or a word of a command.
template <class Message>
std::string encode_text(const Message& message) {
  return to_base64(encode(message));
}
/// A person or another program may have written it, so a refusal says `where` it stood.
template <class Message>
Message decode_text(std::string_view text, std::string_view where) {
  try {
    if (const std::optional<std::string> bytes = from_base64(text)) return decode<Message>(*bytes);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): how it is wrong would tell a person nothing
  }
  refuse("{} is not a message of this version of Lockstep: '{}'", where, text.substr(0, 60));
}

}  // namespace lockstep::launch
