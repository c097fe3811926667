// Shared memory in which each rank's Watchdog says where it stands. The launcher reads it after the end.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "lib/os/descriptor.hpp"

namespace lockstep::launch {

class alignas(128) Slot {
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

class Board {
 public:
  explicit Board(int ranks);

  [[nodiscard]] Slot& slot(int rank) const { return slots_.get()[rank]; }
  /// What to give that rank in `board_variable`.
  [[nodiscard]] std::string address(int rank) const;
  /// The slot that such an address names.
  static std::shared_ptr<Slot> open_slot(const std::string& address);

 private:
  Descriptor file_;
  std::shared_ptr<Slot> slots_;
};

}  // namespace lockstep::launch
