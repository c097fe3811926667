// The variables that a launcher gives its ranks.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <lockstep/options.hpp>

#include "lib/os/descriptor.hpp"

namespace lockstep::launch {

using Variables = std::vector<std::pair<std::string, std::string>>;

/// Where a rank writes its replies, and its entry in the PositionTable, as "slot:path".
inline constexpr const char* replies_variable = "LOCKSTEP_RECORDS";
inline constexpr const char* positions_variable = "LOCKSTEP_BOARD";
inline constexpr std::size_t longest_reply = std::size_t{64} << 20;
/// Under an agent: Job::gather, and the folder that stands for it on this host.
inline constexpr const char* gather_variable = "LOCKSTEP_GATHER";
inline constexpr const char* spool_variable = "LOCKSTEP_SPOOL";
/// The path of a shim's ShimSetup. Its command line is the same on all hosts.
inline constexpr const char* shim_variable = "LOCKSTEP_SHIM";

/// The variables from which Communicator::from_environment() reads these options back.
Variables variables_of(const Options& options);

/// A path by which this user's other processes can open one of our descriptors. Unlike an inherited
/// descriptor, it passes through mpirun and through any wrapper.
std::string path_of(int fd);

/// A file for others to open or run by path_of(), which leaves nothing behind.
Descriptor file_in_memory(const char* name, std::string_view text);

}  // namespace lockstep::launch
