#pragma once

#include "collectives/engines/engine.hpp"
#include "collectives/engines/registry.hpp"

namespace lockstep {

/// Collective. Our own engine. A method with no name picks one from the topology.
std::unique_ptr<Engine> make_native_engine(const Method& method, const Membership& membership,
                                           const Options& options);

}  // namespace lockstep
