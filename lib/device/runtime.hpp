// All that Lockstep asks of CUDA. A module that is loaded at run time provides it, so the core links no CUDA.
// The module may come from another compiler, so no exception and no type of the standard library crosses.
#pragma once

#include "lib/device/work.hpp"

namespace lockstep::device {

/// Raise it with any change to this file or to work.hpp.
inline constexpr int runtime_version = 2;

/// Null for success. Otherwise the reason, which lives for ever.
using Failure = const char*;

struct Properties {
  char name[256];
  char bus_id[32];
  std::uint64_t free_bytes;
};

/// Calls apply to the thread's current device. Those that take a stream only enqueue.
class Runtime {
 public:
  virtual Failure count_devices(int* count) = 0;
  virtual Failure make_current(int device) = 0;
  virtual Failure describe(Properties* properties) = 0;

  virtual Failure allocate(void** memory, std::size_t bytes) = 0;
  virtual void release(void* memory) = 0;
  /// Either side may be on the host.
  virtual Failure copy(void* out, const void* in, std::size_t bytes, void* stream) = 0;
  virtual Failure zero(void* out, std::size_t bytes, void* stream) = 0;
  virtual Failure launch(const Work& work, void* stream) = 0;

  virtual Failure create_stream(void** stream) = 0;
  virtual void destroy_stream(void* stream) = 0;
  virtual Failure query(void* stream, bool* idle) = 0;
  /// Makes later work on `stream` wait for what `leader` holds now.
  virtual Failure follow(void* stream, void* leader) = 0;

  /// Puts an event on the stream, and first makes it if it is null.
  virtual Failure record(void** event, void* stream) = 0;
  /// The stream must have passed both.
  virtual Failure time_between(void* earlier, void* later, float* milliseconds) = 0;
  virtual void destroy_event(void* event) = 0;

  virtual Failure begin_capture(void* stream) = 0;
  virtual Failure end_capture(void* stream, void** graph) = 0;
  virtual Failure replay(void* graph, void* stream) = 0;
  virtual void destroy_graph(void* graph) = 0;

 protected:
  ~Runtime() = default;
};

}  // namespace lockstep::device

/// A module's one symbol. Null unless it was built for that version.
extern "C" __attribute__((visibility("default"))) lockstep::device::Runtime* lockstep_device_runtime(
    int version);
