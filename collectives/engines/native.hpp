#pragma once

#include "collectives/engines/engine.hpp"

namespace lockstep {

/// Collective. Our own engine, for "shm[:algorithm]", "tcp[:algorithm]", or "" to pick from the topology.
std::unique_ptr<Engine> make_native_engine(const Membership& membership, const Options& options);

}  // namespace lockstep
