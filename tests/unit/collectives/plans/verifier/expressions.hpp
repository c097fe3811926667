#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "rules.hpp"

namespace lockstep::verifier {

/// Names an expression over inputs. Two are the same number exactly when they are the same tree, so nothing
/// is assumed of the operation: neither that it commutes nor that it associates.
using Value = int;

class Expressions {
 public:
  Expressions(int ranks, int chunks) : ranks_(ranks), inputs_(ranks * chunks) {}

  [[nodiscard]] Value of(Input input) const { return input.chunk * ranks_ + input.rank; }

  Value reduce(Value left, Value right) {
    const std::uint64_t key = static_cast<std::uint64_t>(left) << 32U | static_cast<std::uint32_t>(right);
    const auto [entry, is_new] = known_.try_emplace(key, inputs_ + static_cast<int>(operands_.size()));
    if (is_new) operands_.emplace_back(left, right);
    return entry->second;
  }

  /// Whether it holds this chunk of every rank exactly once, and nothing else.
  [[nodiscard]] bool is_whole_reduction(Value value, int chunk) const {
    std::vector<bool> seen(ranks_);
    int count = 0;
    for (std::vector<Value> open{value}; !open.empty();) {
      const Value next = open.back();
      open.pop_back();
      if (next >= inputs_) {
        open.push_back(operands_[next - inputs_].first);
        open.push_back(operands_[next - inputs_].second);
      } else {
        if (next / ranks_ != chunk || seen[next % ranks_]) return false;
        seen[next % ranks_] = true;
        ++count;
      }
    }
    return count == ranks_;
  }

 private:
  int ranks_;
  int inputs_;
  std::vector<std::pair<Value, Value>> operands_;
  std::unordered_map<std::uint64_t, Value> known_;
};

}  // namespace lockstep::verifier
