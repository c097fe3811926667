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

std::shared_ptr<PositionEntry> map_entries(const Descriptor& file, std::size_t count) {
  const std::size_t bytes = count * sizeof(PositionEntry);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) fail_system("map the launcher's table of positions");
  return {static_cast<PositionEntry*>(memory), [bytes](PositionEntry* entries) { munmap(entries, bytes); }};
}

}  // namespace

void PositionEntry::write(std::string_view position) {
  const unsigned next = current_.load(std::memory_order_relaxed) ^ 1U;
  auto& text = texts_[next & 1U];
  text[position.copy(text.data(), text.size() - 1)] = '\0';
  current_.store(next, std::memory_order_release);
}

std::string PositionEntry::read() const {
  const auto& text = texts_[current_.load(std::memory_order_acquire) & 1U];
  return {text.data(), strnlen(text.data(), text.size())};
}

PositionTable::PositionTable(int slots) : file_(memfd_create("lockstep-positions", MFD_CLOEXEC)) {
  if (!file_ || ftruncate(file_.get(), static_cast<off_t>(slots * sizeof(PositionEntry))) != 0) {
    fail_system("make the launcher's table of positions");
  }
  entries_ = map_entries(file_, static_cast<std::size_t>(slots));
}

std::string PositionTable::address(int slot) const {
  return fmt::format("{}:{}", slot, path_of(file_.get()));
}

std::shared_ptr<PositionEntry> PositionTable::open_entry(const std::string& address) {
  const auto parts = split(address, ':');
  const auto slot = parts.size() == 2 ? to_integer(parts[0]).value_or(-1) : -1;
  if (slot < 0) refuse("{} is not of the form slot:path", positions_variable);
  const Descriptor file(open(parts[1].c_str(), O_RDWR | O_CLOEXEC));
  if (!file) fail_system("open the launcher's table of positions");
  const std::shared_ptr<PositionEntry> entries = map_entries(file, static_cast<std::size_t>(slot) + 1);
  return {entries, entries.get() + slot};
}

}  // namespace lockstep::launch
