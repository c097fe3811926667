// NCCL tells which transports it chose only in its log, so the ranks of our commands read that.
#pragma once

#include <set>
#include <string>

namespace lockstep::plugins::nccl {

/// Before NCCL first logs. It sets NCCL_DEBUG and NCCL_DEBUG_FILE for the process, and what the user asked
/// to see is still printed. If the user named a file other than /dev/stdout or /dev/stderr, it changes
/// nothing and that file is read.
void listen_to_log();

/// "P2P", "SHM", "NET/IB", "NET/Socket" and the like, over all of the process's communicators.
std::set<std::string> logged_transports();

}  // namespace lockstep::plugins::nccl
