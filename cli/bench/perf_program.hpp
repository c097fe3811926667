// all_reduce_perf and its siblings are this program under other names.
#pragma once

#include "cli/support/flags.hpp"
#include "cli/support/status.hpp"

namespace lockstep::cli {

/// Whether the name is "COLLECTIVE_perf", or that with the "_mpi" which some builds of nccl-tests add.
bool is_perf_program(std::string_view name);
Status perf_program(const std::string& name, const Arguments& arguments);

}  // namespace lockstep::cli
