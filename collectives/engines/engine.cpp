#include "collectives/engines/engine.hpp"

#include <sys/mman.h>

#include <thread>

#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep {

void Engine::idle() { std::this_thread::yield(); }

std::unique_ptr<Engine> Engine::shrink(const std::vector<int>& /*survivors*/, const Membership& /*next*/) {
  fail(ErrorCode::unsupported, "{} cannot shrink", info_.method);
}

void Engine::enqueue(std::span<const Call> /*calls*/, void* stream) { Engine::synchronize(stream); }

void Engine::set_timeout(std::chrono::duration<double> /*timeout*/) {
  fail(ErrorCode::unsupported, "method '{}' keeps the timeout that it was built with", info_.method);
}

void Engine::synchronize(void* /*stream*/) {
  fail(ErrorCode::unsupported, "method '{}' makes no calls on a stream; nccl does", info_.method);
}

std::shared_ptr<void> Engine::allocate(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_system("allocate " + format_size(bytes));
  return {memory, [bytes](void* address) { munmap(address, bytes); }};
}

}  // namespace lockstep
