// A host's part in `lockstep links`. It replies Ready, and then with an ExchangeResult for each peer that it
// is given. Its peers come through the store, so they hold on a method that corrupts data.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

namespace lockstep::links {

struct Ready {};

/// What one host of a pair measured.
struct ExchangeResult {
  /// Of what it sent, in 10^9 bytes a second.
  double bandwidth = 0;
  double latency_us = 0;
  /// Of the message that gave that bandwidth.
  std::size_t bytes = 0;
  /// Of what it received.
  std::int64_t wrong_bytes = 0;
  /// Why it did not finish.
  std::string error;
  /// Whether that error only blames the peer, whose own may say more.
  bool blames_peer = false;
};

/// The method cannot send at all.
struct CannotSend {
  std::string reason;
};

/// The next turn did not come in time, so another host must be stuck.
struct GaveUpWaiting {};

struct LinksTask {
  static constexpr std::string_view name = "links";
  using Reply = std::variant<Ready, ExchangeResult, CannotSend, GaveUpWaiting>;
  /// Of a message. Zero lets each sender choose.
  std::size_t bytes = 0;
  /// The GPU to use, or -1.
  int gpu = -1;
};
void links_worker(const LinksTask& task);

inline constexpr std::size_t first_message_bytes = std::size_t{4} << 20;

/// The size of a message that fills a link, on which one of `bytes` took `seconds` until it was answered.
/// That is 20 round trips' worth, so that latency costs it about 5%. It is from `bytes` to 256 MiB.
std::size_t filling_size(std::size_t bytes, double seconds, double round_trip_seconds);

/// Holds an encoded std::vector<int> of each rank's peer in that turn, or -1. It is empty after the last
/// turn.
std::string turn_key(int turn);

}  // namespace lockstep::links
