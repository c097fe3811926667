// The first thing that a command does with its hosts.
#pragma once

#include "cli/support/common_flags.hpp"
#include "cli/support/run_folder.hpp"

namespace lockstep::cli {

/// Records what each host has, and records and prints how they differ. Those that do not answer are taken out
/// of `common.cluster`, and their ranks out of `common.ranks`, which is 0 if none is left. The caller says
/// what their absence means.
std::vector<HostFailure> survey_hosts(RunFolder& run, CommonFlags& common);

/// That, for a command that needs all of its hosts: without one it closes the results and throws. An elastic
/// job keeps them all, and tries the absent itself.
void require_hosts(RunFolder& run, CommonFlags& common, bool is_elastic = false);

}  // namespace lockstep::cli
