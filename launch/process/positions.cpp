#include "launch/process/positions.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "launch/process/environment.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

std::shared_ptr<Slot> map_slots(const Descriptor& file, std::size_t count) {
  const std::size_t bytes = count * sizeof(Slot);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) fail_system("map the launcher's board");
  return {static_cast<Slot*>(memory), [bytes](Slot* slots) { munmap(slots, bytes); }};
}

}  // namespace

void Slot::write(std::string_view position) {
  const unsigned next = current_.load(std::memory_order_relaxed) ^ 1U;
  auto& text = texts_[next & 1U];
  text[position.copy(text.data(), text.size() - 1)] = '\0';
  current_.store(next, std::memory_order_release);
}

std::string Slot::read() const {
  const auto& text = texts_[current_.load(std::memory_order_acquire) & 1U];
  return {text.data(), strnlen(text.data(), text.size())};
}

Board::Board(int ranks) : file_(memfd_create("lockstep-board", MFD_CLOEXEC)) {
  if (!file_ || ftruncate(file_.get(), static_cast<off_t>(ranks * sizeof(Slot))) != 0) {
    fail_system("make the launcher's board");
  }
  slots_ = map_slots(file_, static_cast<std::size_t>(ranks));
}

std::string Board::address(int rank) const { return fmt::format("{}:{}", rank, path_of(file_.get())); }

std::shared_ptr<Slot> Board::open_slot(const std::string& address) {
  const auto parts = split(address, ':');
  const auto rank = parts.size() == 2 ? to_integer(parts[0]).value_or(-1) : -1;
  if (rank < 0) refuse("{} is not of the form rank:path", board_variable);
  const Descriptor file(open(parts[1].c_str(), O_RDWR | O_CLOEXEC));
  if (!file) fail_system("open the launcher's board");
  const std::shared_ptr<Slot> slots = map_slots(file, static_cast<std::size_t>(rank) + 1);
  return {slots, slots.get() + rank};
}

}  // namespace lockstep::launch
