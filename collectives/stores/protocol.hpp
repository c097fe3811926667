// What a served store and its clients say to each other.
//
// The server sends a Challenge, the client an Answer, and the server its own Proof, or zeros if the
// answer was wrong. Then the client sends one request at a time: a RequestHeader and three strings.
// Each gets a ReplyHeader and one string. A request about a log has a LogPlace as its second string, and its
// reply holds the entries, each after its length.
#pragma once

#include <bit>
#include <cstring>

#include "lib/deadline.hpp"
#include "lib/fail.hpp"
#include "lib/token.hpp"

namespace lockstep::store_protocol {

static_assert(std::endian::native == std::endian::little);

/// "lkstore" and the version.
inline constexpr std::array<char, 8> greeting{'l', 'k', 's', 't', 'o', 'r', 'e', '1'};
inline constexpr std::size_t longest_string = std::size_t{1} << 20;

struct Challenge {
  std::array<char, 8> greeting;
  std::uint64_t nonce;
};

struct Answer {
  Proof proof;
  std::uint64_t nonce;
};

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

struct ReplyHeader {
  std::uint32_t found;
  std::uint32_t value_bytes;
};

// The two sides prove different messages, so neither's proof can be played back as the other's.
inline Proof client_proof(std::string_view token, std::uint64_t nonce) {
  return prove(token, nonce, "store client", 12);
}
inline Proof server_proof(std::string_view token, std::uint64_t nonce) {
  return prove(token, nonce, "store server", 12);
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
