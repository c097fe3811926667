#include "symbols.hpp"

#include <dlfcn.h>

#include "support.hpp"

namespace lockstep::plugins::nccl {

const char* library_name() { return "NCCL"; }

// Lockstep has loaded it with its symbols global, so a tool in LD_PRELOAD comes first.
void* nccl_symbol(const char* name) { return dlsym(RTLD_DEFAULT, name); }

void* driver_symbol(const char* name) {
  static void* const driver = [] {
    void* handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (handle != nullptr) return handle;
    throw Failure(LOCKSTEP_UNSUPPORTED, std::string("no NVIDIA driver is installed (") + dlerror() + ")");
  }();
  return dlsym(driver, name);
}

}  // namespace lockstep::plugins::nccl
