#pragma once

#include "collectives/engines/engine.hpp"

namespace lockstep {

/// Our own methods in a world of one, which needs no store, socket or shared memory.
std::unique_ptr<Engine> make_single_rank_engine(std::string method);

}  // namespace lockstep
