// What a launcher tells a rank through its environment.
#pragma once

#include "collectives/engines/engine.hpp"

namespace lockstep::detail {

/// Fills each empty field from its variable.
Options with_environment(Options options);

/// Connects to the launcher's store. Without a launcher it is a world of one with no store.
/// A worker that joins an elastic job late has a rank past the size.
Membership membership_from_environment(const Options& options, bool may_be_late = false);

/// Refuses a world of one in a process that someone else's launcher started as one of several.
void refuse_false_solitude(const std::string& method);

}  // namespace lockstep::detail
