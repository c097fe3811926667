#include "lib/device/stream.hpp"

#include <thread>

#include "lib/fail.hpp"

namespace lockstep::device {

Stream::Stream(const Gpu& gpu, Seconds timeout) : gpu_(gpu), timeout_(timeout) {
  require(gpu.use().create_stream(&handle_), "create a CUDA stream");
  owned_ = {handle_, [runtime = &gpu.runtime()](void* stream) { runtime->destroy_stream(stream); }};
}

void Stream::copy(void* out, const void* in, std::size_t bytes) const {
  if (bytes != 0) require(gpu_.use().copy(out, in, bytes, handle_), "copy GPU memory");
}

void Stream::zero(void* out, std::size_t bytes) const {
  if (bytes != 0) require(gpu_.use().zero(out, bytes, handle_), "clear GPU memory");
}

void Stream::launch(const Work& work) const { require(gpu_.use().launch(work, handle_), "launch a kernel"); }

void Stream::follow(const Stream& leader) const {
  if (leader.handle_ != handle_)
    require(gpu_.use().follow(handle_, leader.handle_), "order two CUDA streams");
}

void Stream::replay(const Graph& graph) const {
  require(gpu_.use().replay(graph.get(), handle_), "launch a CUDA graph");
}

void Stream::wait_eagerly_for(Seconds span) const {
  const Deadline eager(span);
  const Deadline deadline(timeout_);
  Runtime& runtime = gpu_.use();
  for (bool idle = false;;) {
    require(runtime.query(handle_, &idle), "finish the GPU's work");
    if (idle) return;
    if (deadline.passed())
      fail(ErrorCode::timeout, "the GPU did not finish its work in {:g} s", deadline.seconds());
    if (eager.passed()) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    } else {
      std::this_thread::yield();
    }
  }
}

void Stream::transfer(void* out, const void* in, std::size_t bytes) const {
  // With pageable memory, CUDA itself would wait for the stream, and without a deadline.
  wait();
  copy(out, in, bytes);
  wait();
}

Graph Stream::capture(FunctionRef<void()> enqueue) const {
  Runtime& runtime = gpu_.use();
  require(runtime.begin_capture(handle_), "capture a CUDA graph");
  void* graph = nullptr;
  try {
    enqueue();
  } catch (...) {
    if (runtime.end_capture(handle_, &graph) == nullptr) runtime.destroy_graph(graph);
    throw;
  }
  require(runtime.end_capture(handle_, &graph), "capture a CUDA graph");
  return {graph, [&runtime](void* captured) { runtime.destroy_graph(captured); }};
}

}  // namespace lockstep::device
