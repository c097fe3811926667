#pragma once

#include "collectives/transports/call_log.hpp"
#include "lib/token.hpp"

namespace lockstep {

/// One datagram between two ranks' monitors.
struct Notice {
  enum class Kind : std::uint32_t { question, answer, failure };

  Proof proof{};
  Kind kind = Kind::question;
  std::int32_t from = 0;
  /// The rank that the sender waits for, or blames; otherwise -1.
  std::int32_t peer = -1;
  /// The question's number, or the failure's code.
  std::uint32_t tag = 0;
  /// The sender's call; for a failure, only the number of the first call that it ends.
  LoggedCall call;
  /// The rank that found the failure.
  std::int32_t finder = 0;
  std::array<char, 404> text{};

  [[nodiscard]] Proof proof_for(const std::string& secret, int receiver) const {
    return prove(secret, static_cast<std::uint64_t>(receiver), &kind, sizeof(Notice) - sizeof(Proof));
  }
};

}  // namespace lockstep
