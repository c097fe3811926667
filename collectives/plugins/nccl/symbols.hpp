// Where the plug-in finds NCCL and the CUDA driver. The test double replaces symbols.cpp, and nothing else.
#pragma once

namespace lockstep::plugins::nccl {

const char* library_name();
/// Null if the library has no such function.
void* nccl_symbol(const char* name);
/// The same. Throws a Failure if there is no driver.
void* driver_symbol(const char* name);

}  // namespace lockstep::plugins::nccl
