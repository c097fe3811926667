// What a served store and its clients say to each other.
//
// They talk through a SecureChannel. The client sends one request at a time: a RequestHeader and three
// strings. A reply is empty, or `found` and a value. A request about a log has a LogPlace as its second
// string, and its reply's value holds the entries, each after its length.
#pragma once

#include <bit>
#include <cstring>

#include "lib/deadline.hpp"
#include "lib/fail.hpp"
#include "lib/os/secure_channel.hpp"

namespace lockstep::store_protocol {

static_assert(std::endian::native == std::endian::little);

inline constexpr const char* version = "Lockstep's store (protocol 2)";
inline constexpr std::size_t longest_string = std::size_t{1} << 20;
inline constexpr char found = '+';

// NOLINTNEXTLINE(performance-enum-size): no padding
enum class Verb : std::uint32_t { set, wait, compare_and_swap, append_to_log, read_log, erase };

struct LogPlace {
  std::uint64_t from;
};

struct RequestHeader {
  Verb verb;
  std::uint32_t key_bytes;
  std::uint32_t expected_bytes;
  std::uint32_t value_bytes;
  double wait_seconds;
};

inline SecureChannel open_channel(Descriptor socket, SecureChannel::Side side, std::string token) {
  return {std::move(socket), side, std::move(token), version, sizeof(RequestHeader) + 3 * longest_string};
}

template <class Message>
std::string_view bytes_of(const Message& message) {
  return {reinterpret_cast<const char*>(&message), sizeof message};
}

/// `bytes` holds at least one.
template <class Message>
Message decode(std::string_view bytes) {
  Message message{};
  std::memcpy(&message, bytes.data(), sizeof message);
  return message;
}

inline std::uint32_t checked_length(std::string_view text) {
  if (text.size() > longest_string) {
    refuse("a store takes keys and values of up to {} bytes, not {}", longest_string, text.size());
  }
  return static_cast<std::uint32_t>(text.size());
}

inline void check_token(std::string_view token) {
  if (token.empty()) refuse("a store's token must not be empty");
}

/// Negative spans and NaN mean "do not wait".
inline Seconds bounded(Seconds span) {
  return span.count() > 0 ? std::min(span, Deadline::longest) : Seconds(0);
}

}  // namespace lockstep::store_protocol
