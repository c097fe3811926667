// A vendor's library can report success for a sum that a dead rank never joined. So on a plug-in each rank
// adds marks among its values, and a result is used only if each mark comes back as the sum of all ranks'.
#pragma once

#include <vector>

#include <lockstep/communicator.hpp>

#include "lib/aligned_memory.hpp"

namespace lockstep {

/// All ranks make the same calls on it. A sum that lacks a rank poisons the communicator with `peer_lost`,
/// and leaves the values as they were. On our own engines nothing is added or copied.
class CountedSums {
 public:
  explicit CountedSums(Communicator& comm);

  /// What to reduce in place of the values: a marked copy, which lasts until unpack(). Only plain sums of
  /// signed 32-bit and 64-bit types in host memory are counted, and anything else comes back as it is.
  Buffer pack(Buffer values, const Reduction& reduction = {});
  /// Once all that was packed has been summed: puts each result in the place of its values.
  void unpack();

  /// These two need everything to be unpacked.
  void all_reduce(Buffer values, const Reduction& reduction = {});
  /// Leaves the sum in this rank's block of `blocks`.
  void reduce_scatter(Buffer blocks);

 private:
  struct Copy {
    AlignedMemory memory;
    Buffer values;
    int call = 0;
  };

  [[nodiscard]] bool counts(Buffer values, const Reduction& reduction) const;
  [[nodiscard]] std::size_t stretch(Buffer values) const;
  [[nodiscard]] std::size_t marked_count(Buffer values) const;
  Copy& next_copy(Buffer values, std::size_t blocks);
  void write_marked(std::byte* place, Buffer values, int call) const;
  void require_marks(const Copy& copy) const;

  Communicator* comm_;
  bool is_on_;
  int last_call_ = 0;
  /// Kept, so that a steady stream of calls allocates nothing. The first `packed_` are in use.
  std::vector<Copy> copies_;
  std::size_t packed_ = 0;
  AlignedMemory received_;
};

}  // namespace lockstep
