// NCCL's log, with its variables and with lines in the forms that its source prints.
#pragma once

#include <string>

#include "tests/double/nccl/operation.hpp"

namespace lockstep::doubles {

/// The lines with which a communicator starts. They name a network and NVLS, though neither is used.
void log_start(const void* comm, RankInfo info);

/// A rank's connections in a ring: P2P; with NCCL_P2P_DISABLE, SHM; with NCCL_SHM_DISABLE too, sockets.
void log_connections(RankInfo info);
bool uses_sockets();

/// The algorithm and protocol of a call, by number, as versions from 2.19 to 2.23 give them.
void log_choice(const Operation& call);

void log_warning(const std::string& text);
const char* last_warning();

}  // namespace lockstep::doubles
