// What a rank has called, in a form that it can compare with a peer's.
#pragma once

#include <array>
#include <bit>
#include <string>

#include "lib/hash.hpp"
#include "lib/names.hpp"

namespace lockstep {

/// The arguments of a call that must be the same on all its ranks.
struct Signature {
  Collective collective = Collective::barrier;
  DataType type = DataType::uint8;
  Op op = Op::sum;
  Compression compression = Compression::none;
  std::int32_t root = 0;
  /// A barrier with a count is the start of allocate().
  std::uint64_t count = 0;
  /// A hash of the scales, or of the counts per rank.
  std::uint64_t rest = 0;

  bool operator==(const Signature&) const = default;
  /// "all_reduce(sum) of 4 float32".
  [[nodiscard]] std::string text() const;
};

struct LoggedCall {
  /// From 1, counting collective calls. The first is the barrier that ends start-up.
  std::uint64_t number = 0;
  /// A hash of this call and all before it.
  std::uint64_t chain = 0;
  Signature signature;

  /// As the caller counts.
  [[nodiscard]] std::uint64_t ordinal() const { return number - 1; }
};

/// The sentence for two ranks whose calls do not match.
std::string describe_mismatch(int rank, const LoggedCall& call, int peer, const LoggedCall& peer_call);

/// This rank's latest collective calls.
class CallLog {
 public:
  void append(const Signature& signature) {
    const auto words = std::bit_cast<std::array<std::uint64_t, 3>>(signature);
    const LoggedCall call{number_ + 1, fold(current().chain ^ mix(words[0]) ^ words[2], words[1]), signature};
    recent_[++number_ % recent_.size()] = call;
  }

  [[nodiscard]] const LoggedCall& current() const { return recent_[number_ % recent_.size()]; }

  /// Null for a call that is yet to come, or long past.
  [[nodiscard]] const LoggedCall* find(std::uint64_t number) const {
    const LoggedCall& call = recent_[number % recent_.size()];
    return call.number == number ? &call : nullptr;
  }

 private:
  std::array<LoggedCall, 64> recent_{};
  std::uint64_t number_ = 0;
};

}  // namespace lockstep
