// The simulated GPUs: LOCKSTEP_DOUBLE_GPUS of them, as far as CUDA_VISIBLE_DEVICES shows them.
#pragma once

#include <string>

namespace lockstep::doubles {

inline constexpr const char* gpu_name = "Simulated GPU";

int device_count();
/// Its number on the host.
int physical(int ordinal);
std::string bus_id(int ordinal);
/// LOCKSTEP_DOUBLE_CAPABILITY, as 90.
int capability();

/// The thread's, or -1 when it has no context.
int& current_device();
/// The same for the driver's calls, which need one.
int required_device();

}  // namespace lockstep::doubles
