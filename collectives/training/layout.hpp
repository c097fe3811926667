// Making sure that all ranks bucket the same tensors in the same way.
#pragma once

#include <lockstep/fusion.hpp>

namespace lockstep {

/// Something that must be the same on every rank, as it would be printed.
struct SharedSetting {
  std::string name;
  std::string value;
};

std::string_view name_of(Compression compression);

/// Where the tensors that have elements lie. Refuses a null one, a misaligned one, and a mixture.
Memory memory_of(std::span<const Buffer> tensors);

/// Collective. Throws `mismatch`, naming the first thing that differs.
void require_same_layout(Communicator& comm, std::span<const Buffer> tensors, const BucketOptions& options,
                         std::vector<SharedSetting> settings);

}  // namespace lockstep
