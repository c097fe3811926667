#pragma once

#include <string>

namespace lockstep::shards {

/// Holds a strategy on three ranks to its rule, written out plainly for one process with none of the
/// trainer's code. A strategy without a rule of its own is held to plain SGD.
void expect_follows_simulation(const std::string& strategy, const std::string& method);

}  // namespace lockstep::shards
