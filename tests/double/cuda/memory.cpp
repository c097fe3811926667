#include "tests/double/cuda/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "tests/double/double.hpp"
#include "tests/double/script.hpp"

namespace lockstep::doubles {
namespace {

struct Allocation {
  Location start;
  std::size_t bytes;
};

/// All device and pinned memory of the process.
struct Allocations {
  std::mutex mutex;
  std::map<const std::byte*, Allocation> by_address;
};

/// A page more than asked for, so that the end of one allocation is never the start of another.
constexpr std::size_t slack = 4096;

std::byte* map_pages(std::size_t bytes, int protection) {
  void* pages = mmap(nullptr, bytes + slack, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages != MAP_FAILED ? static_cast<std::byte*>(pages) : nullptr;
}

void* allocate(Location::Kind kind, std::size_t bytes, int device) {
  std::byte* const view = map_pages(bytes, PROT_READ | PROT_WRITE);
  if (view == nullptr) return nullptr;
  std::memset(view, 0xcd, std::min<std::size_t>(bytes, 1 << 20));
  std::byte* const address = kind == Location::Kind::device ? map_pages(bytes, PROT_NONE) : view;
  auto& all = never_destroyed<Allocations>();
  const std::scoped_lock lock(all.mutex);
  all.by_address[address] = {{kind, view, device}, bytes};
  return address;
}

}  // namespace

void* allocate_device(std::size_t bytes, int device) {
  return allocate(Location::Kind::device, bytes, device);
}

void* allocate_pinned(std::size_t bytes) { return allocate(Location::Kind::pinned, bytes, -1); }

void release(void* memory) {
  auto& all = never_destroyed<Allocations>();
  const std::scoped_lock lock(all.mutex);
  const auto found = all.by_address.extract(static_cast<std::byte*>(memory));
  require(!found.empty(), "only an allocation may be freed, and only once");
  const Allocation& allocation = found.mapped();
  munmap(allocation.start.view, allocation.bytes + slack);
  if (memory != allocation.start.view) munmap(memory, allocation.bytes + slack);
}

Location locate(const void* pointer, std::size_t bytes) {
  auto* const address = static_cast<std::byte*>(const_cast<void*>(pointer));
  auto& all = never_destroyed<Allocations>();
  const std::scoped_lock lock(all.mutex);
  auto found = all.by_address.upper_bound(address);
  if (found != all.by_address.begin()) {
    const auto& [start, allocation] = *--found;
    const auto offset = static_cast<std::size_t>(address - start);
    if (offset <= allocation.bytes) {
      require(offset + bytes <= allocation.bytes, "a buffer must end inside its allocation");
      return {allocation.start.kind, allocation.start.view + offset, allocation.start.device};
    }
  }
  return {Location::Kind::pageable, address, -1};
}

}  // namespace lockstep::doubles

void* lockstep_double_host_view(const void* pointer) {
  const auto location = lockstep::doubles::locate(pointer, 0);
  if (location.view != pointer)
    lockstep::doubles::trace("host_view of device " + std::to_string(location.device));
  return location.view;
}
