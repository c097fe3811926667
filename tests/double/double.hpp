// What the double exports beside the functions of CUDA's runtime. See docs/guides/gpus.md.
#pragma once

extern "C" {

/// Device memory faults when the host touches it. A function that stands in for a kernel reaches it here.
/// Any other pointer is returned as it is.
__attribute__((visibility("default"))) void* lockstep_double_host_view(const void* pointer);

/// A function of NCCL's or of the CUDA driver's, or null if the simulated version has none.
__attribute__((visibility("default"))) void* lockstep_double_nccl(const char* name);
__attribute__((visibility("default"))) void* lockstep_double_driver(const char* name);
}
