// The first thing that a command does with its hosts.
#pragma once

#include "cli/support/common_flags.hpp"
#include "cli/support/run_folder.hpp"

namespace lockstep::cli {

/// record_hosts(), with the warnings on standard error. The caller says what an absent host means.
std::vector<HostFailure> survey_hosts(RunFolder& run, CommonFlags& common);

/// That, for a command that needs all of its hosts: without one it closes the results and throws. An elastic
/// job keeps them all, and tries the absent itself.
void require_hosts(RunFolder& run, CommonFlags& common, bool is_elastic = false);

}  // namespace lockstep::cli
