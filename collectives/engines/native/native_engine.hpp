#pragma once

#include "collectives/engines/engine.hpp"
#include "collectives/engines/registry.hpp"

namespace lockstep {

/// Collective. Our own engine. A method with no name picks one from the topology. `parent_spins` is false
/// inside a larger group whose ranks do not have a core each.
std::unique_ptr<Engine> make_native_engine(const Method& asked, const Membership& membership,
                                           const Options& options, bool parent_spins = true);

}  // namespace lockstep
