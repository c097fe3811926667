// Shared memory in which each rank's Watchdog says where the rank stands. It outlasts the rank.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>

#include "lib/os/descriptor.hpp"

namespace lockstep::launch {

/// One rank's position, which it writes without a system call.
class alignas(128) PositionEntry {
 public:
  void write(std::string_view position);
  [[nodiscard]] std::string read() const;

  /// The timeout that the rank passed, in seconds, or 0.
  std::atomic<double> stuck_for = 0;

 private:
  /// Two, so that a rank that dies while writing one leaves the other whole.
  std::array<std::array<char, 256>, 2> texts_{};
  std::atomic<unsigned> current_ = 0;
};

/// An entry for each slot of a host.
class PositionTable {
 public:
  explicit PositionTable(int slots);

  [[nodiscard]] PositionEntry& entry(int slot) const { return entries_.get()[slot]; }
  /// What to give the rank in that slot in `positions_variable`.
  [[nodiscard]] std::string address(int slot) const;
  /// The entry that such an address names.
  static std::shared_ptr<PositionEntry> open_entry(const std::string& address);

 private:
  Descriptor file_;
  std::shared_ptr<PositionEntry> entries_;
};

}  // namespace lockstep::launch
