// Which hosts a command runs on.
#pragma once

#include "cli/support/common_flags.hpp"

namespace lockstep::cli {

/// --hosts, --hostfile, --launcher and --interface. Parsing sets `common.cluster` from them, or else from
/// someone else's launcher or the batch job's allocation, and makes its slots the default number of ranks.
/// Under such a launcher it ends only in rank 0; the other processes serve that one, and then throw this.
void add_host_flags(Flags& flags, CommonFlags& common);
struct NothingLeftToDo {};

/// Refuses a number of ranks that contradicts someone else's launcher.
void require_launchers_size(const CommonFlags& common);
/// For a command that cannot run under one.
void refuse_other_launchers();

}  // namespace lockstep::cli
