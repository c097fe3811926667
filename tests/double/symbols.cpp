// Takes the place of the plug-in's own symbols.cpp.

#include "nccl/symbols.hpp"

#include "tests/double/double.hpp"

namespace lockstep::plugins::nccl {

const char* library_name() { return "NCCL's test double"; }
void* nccl_symbol(const char* name) { return lockstep_double_nccl(name); }
void* driver_symbol(const char* name) { return lockstep_double_driver(name); }

}  // namespace lockstep::plugins::nccl
