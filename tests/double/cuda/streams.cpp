#include "tests/double/cuda/streams.hpp"

#include <cstring>
#include <map>
#include <thread>
#include <utility>

#include "tests/double/cuda/devices.hpp"
#include "tests/double/cuda/memory.hpp"
#include "tests/double/script.hpp"

namespace lockstep::doubles {
namespace {

/// Every stream of the process, and each device's default one.
struct Streams {
  std::recursive_mutex mutex;
  std::vector<Stream*> all;
  std::map<int, cudaStream_t> defaults;
};

}  // namespace

Stream::Stream(int owner) : device(owner) {
  std::thread([this] { serve(); }).detach();
}

cudaStream_t Stream::create(int device) {
  auto& streams = never_destroyed<Streams>();
  const std::scoped_lock lock(streams.mutex);
  return reinterpret_cast<cudaStream_t>(streams.all.emplace_back(new Stream(device)));
}

Stream& Stream::of(cudaStream_t handle) {
  require(handle != cudaStreamPerThread, "the double has no stream for each thread");
  if (handle == nullptr || handle == cudaStreamLegacy) {
    auto& streams = never_destroyed<Streams>();
    const std::scoped_lock lock(streams.mutex);
    cudaStream_t& own = streams.defaults[required_device()];
    if (own == nullptr) own = create(required_device());
    handle = own;
  }
  return *reinterpret_cast<Stream*>(handle);
}

void Stream::synchronize_device(int device) {
  std::vector<Mark> marks;
  {
    auto& streams = never_destroyed<Streams>();
    const std::scoped_lock lock(streams.mutex);
    for (Stream* stream : streams.all) {
      if (stream->device == device) marks.push_back(stream->mark());
    }
  }
  for (const Mark& each : marks) each->wait(false);
}

void Stream::require_usable() const {
  require(!is_destroyed_, "a stream must not be used after its end");
  require(reserved_launches_ == 0, "a stream must not be used while an NCCL call on it is in progress");
}

void Stream::append(Task task) {
  const std::scoped_lock lock(mutex_);
  if (is_capturing()) return capture_->tasks.push_back(std::move(task));
  tasks_.push_back(std::move(task));
  changed_.notify_one();
}

void Stream::push(Task task) {
  require_usable();
  append(std::move(task));
}

void Stream::launch(Task task) {
  require(!is_destroyed_, "a stream must outlive an NCCL call on it that is in progress");
  append(std::move(task));
  --reserved_launches_;
}

Mark Stream::mark() {
  const std::scoped_lock lock(mutex_);
  Mark made = std::make_shared<std::atomic<bool>>(tasks_.empty());
  if (tasks_.empty()) return made;
  tasks_.emplace_back([made] {
    *made = true;
    made->notify_all();
  });
  return made;
}

void Stream::record(Event& event) {
  require_usable();
  event = is_capturing() ? Event{nullptr, capture_} : Event{mark()};
}

void Stream::await(const Event& event) {
  require_usable();
  if (const auto capture = event.capture.lock(); capture && capture->is_open) {
    capture_ = capture;
  } else if (event.mark) {
    require(!is_capturing(), "a capture must not wait for an event from outside it");
    append([mark = event.mark] { mark->wait(false); });
  }
}

bool Stream::is_idle() {
  require_usable();
  require(!is_capturing(), "a stream must not be queried during its capture");
  const std::scoped_lock lock(mutex_);
  return tasks_.empty();
}

void Stream::destroy() {
  const std::scoped_lock lock(mutex_);
  require(!is_destroyed_.exchange(true), "a stream must be destroyed only once");
  changed_.notify_one();
}

void Stream::begin_capture() {
  require_usable();
  capture_ = std::make_shared<Capture>();
}

Graph Stream::end_capture() {
  require_usable();
  require(is_capturing(), "only a capture can be ended");
  capture_->is_open = false;
  return std::move(std::exchange(capture_, nullptr)->tasks);
}

void Stream::serve() {
  current_device() = device;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return !tasks_.empty() || is_destroyed_; });
    if (tasks_.empty()) return;
    Task task = std::move(tasks_.front());
    lock.unlock();
    task();
    task = nullptr;
    lock.lock();
    tasks_.pop_front();
  }
}

void copy_on(Stream& stream, void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  const Location source = locate(from, bytes);
  if (source.kind == Location::Kind::pageable) {
    return stream.push([to, kept = std::vector(source.view, source.view + bytes)] {
      std::memcpy(locate(to, kept.size()).view, kept.data(), kept.size());
    });
  }
  // Found again when it runs, so that memory which has been freed by then faults.
  stream.push([=] { std::memcpy(locate(to, bytes).view, locate(from, bytes).view, bytes); });
  if (locate(to, bytes).kind == Location::Kind::pageable) stream.synchronize();
}

}  // namespace lockstep::doubles
