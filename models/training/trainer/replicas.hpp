// Making replicas equal, and finding where they stopped being so. It uses only integer sums, which every
// method has and which keep every bit.
#pragma once

#include <lockstep/communicator.hpp>

#include "models/training/state.hpp"

namespace lockstep {

/// Collective. Gives every rank rank 0's values.
void copy_from_rank_zero(Communicator& comm, std::span<float> values);

/// Keeps each step's digests, and compares them over all ranks once a period.
class DivergenceDetector {
 public:
  static constexpr std::size_t period = 32;

  explicit DivergenceDetector(std::vector<std::string> part_names) : part_names_(std::move(part_names)) {}

  void note(std::int64_t step, const StateDigests& digests) { notes_.push_back({step, digests.parts}); }
  void forget() { notes_.clear(); }
  [[nodiscard]] bool is_due() const { return notes_.size() >= period; }
  /// Collective. Forgets the notes, or throws `mismatch` on every rank, naming the first step, rank and
  /// tensor that differ from the majority's.
  void compare(Communicator& comm);

 private:
  struct Note {
    std::int64_t step;
    std::vector<std::uint64_t> parts;
  };
  std::vector<std::string> part_names_;
  std::vector<Note> notes_;
};

}  // namespace lockstep
