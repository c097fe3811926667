#pragma once

#include "collectives/engines/engine.hpp"

namespace lockstep {

/// Collective. Our own engine, for "shm[:algorithm]", "tcp[:algorithm]", or "" to pick from the topology.
std::unique_ptr<Engine> make_native_engine(const Membership& membership, const Options& options);

/// Whether the method works only among ranks that share memory.
bool needs_one_host(std::string_view method);

}  // namespace lockstep
