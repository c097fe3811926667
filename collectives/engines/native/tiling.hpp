#pragma once

#include <vector>

#include "collectives/engines/call.hpp"
#include "collectives/plans/plan.hpp"
#include "lib/aligned_memory.hpp"

namespace lockstep {

/// Where a plan's chunks lie in a call's buffers, one tile at a time. It owns the scratch.
class Tiling {
 public:
  struct Chunk {
    std::byte* data;
    std::size_t count;
  };

  /// Moves to the first tile, which every call has. No message of the plan will exceed `capacity` bytes.
  void begin(const Call& call, const Plan& plan, std::size_t scratch_element_size, std::size_t capacity);
  /// False after the last.
  bool advance();
  [[nodiscard]] bool is_first() const { return start_ == 0; }

  [[nodiscard]] std::size_t element_size(Place place) const {
    return place == Place::scratch ? scratch_element_size_ : type_size_;
  }
  /// Indices wrap round once.
  [[nodiscard]] Chunk chunk(Place place, int index) const;
  /// The length of a block that only its sender and its receiver know; otherwise 0.
  [[nodiscard]] std::size_t pair_count(Place place, int index) const;

 private:
  [[nodiscard]] std::span<const std::size_t> counts_of(Place place) const;
  [[nodiscard]] std::size_t block_start(Place place, std::size_t block) const;
  void cut_tile();

  const Call* call_ = nullptr;
  bool has_blocks_ = false;
  std::size_t chunks_ = 1;
  std::size_t type_size_ = 1;
  std::size_t scratch_element_size_ = 1;
  /// All in elements. With blocks, `start_` and `end_` count within the longest block.
  std::size_t longest_chunk_ = 0;
  std::size_t chunk_length_ = 0;
  std::size_t start_ = 0;
  std::size_t end_ = 0;
  std::vector<std::size_t> in_starts_;
  std::vector<std::size_t> out_starts_;
  AlignedMemory scratch_;
};

}  // namespace lockstep
