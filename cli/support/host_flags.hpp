// Which hosts a command runs on.
#pragma once

#include "cli/support/common_flags.hpp"

namespace lockstep::cli {

/// --hosts, --hostfile, --launcher and --interface. Parsing sets default_cluster() from them, or else from
/// the Slurm allocation, and makes its slots the default number of ranks.
void add_host_flags(Flags& flags, CommonFlags& common);

}  // namespace lockstep::cli
