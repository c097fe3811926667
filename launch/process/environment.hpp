// The variables that a launcher gives its ranks.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <lockstep/options.hpp>

#include "lib/os/descriptor.hpp"

namespace lockstep::launch {

using Variables = std::vector<std::pair<std::string, std::string>>;

/// Where a rank writes its records, and its slot on the Board, as "rank:path".
inline constexpr const char* records_variable = "LOCKSTEP_RECORDS";
inline constexpr const char* board_variable = "LOCKSTEP_BOARD";
/// Under an agent: Job::gather, and the folder that stands for it on this host.
inline constexpr const char* gather_variable = "LOCKSTEP_GATHER";
inline constexpr const char* spool_variable = "LOCKSTEP_SPOOL";
/// How a shim finds the launcher or the agent on its host. Its command line is the same on all.
inline constexpr const char* shim_variable = "LOCKSTEP_SHIM";

/// This process's environment as "NAME=value" entries, with the changes made in order. Whatever an outer
/// job said about a rank is left out.
std::vector<std::string> environment_with(const Variables& changes);

/// The variables from which Communicator::from_environment() reads these options back.
Variables variables_of(const Options& options);

/// A path by which this user's other processes can open one of our descriptors. Unlike an inherited
/// descriptor, it passes through mpirun and through any wrapper.
std::string path_of(int fd);
/// A file for them to open or run by such a path, which leaves nothing behind.
Descriptor file_in_memory(const char* name, std::string_view text);

}  // namespace lockstep::launch
