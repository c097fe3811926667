// The flags that make a job elastic, which `run` and `train` share.
#pragma once

#include "cli/support/flags.hpp"
#include "launch/job.hpp"

namespace lockstep::cli {

/// --min-ranks and its companions. Parsing sets `target` if --min-ranks is given, and refuses a companion
/// without it. --store goes to `cluster`.
void add_elastic_flags(Flags& flags, std::optional<Elasticity>& target, Cluster& cluster);

}  // namespace lockstep::cli
