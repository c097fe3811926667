// NCCL's log, with its variables and the shape of its lines.
#pragma once

#include <string>

namespace lockstep::doubles {

void log_info(const std::string& text);
void log_warning(const std::string& text);
const char* last_warning();

/// "P2P/CUMEM"; with NCCL_P2P_DISABLE, "SHM/direct/direct"; with NCCL_SHM_DISABLE too, "NET/Socket/0".
std::string transport();

}  // namespace lockstep::doubles
