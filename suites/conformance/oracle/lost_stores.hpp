// A model of Gloo's float16, whose assignment does nothing if the new value equals the old one's bits, read
// as an integer.
#pragma once

#include <optional>
#include <span>

#include "suites/conformance/oracle/numbers.hpp"

namespace lockstep::conformance {

/// The size of a group in Gloo's AllreduceBcube: the least number of which `ranks` is a power.
int bcube_base(int ranks);

/// Whether such assignments turn these float16 terms into `actual`, in the order of one of Gloo's algorithms.
/// `earlier` is what the output held, where the algorithm assigns over that.
bool fits_lost_stores(Op op, std::span<const Bits> terms, std::optional<Bits> earlier, Bits actual);

}  // namespace lockstep::conformance
