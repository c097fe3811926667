// Writing a repeating pattern on the device, and comparing with one there.
#pragma once

#include <span>
#include <vector>

#include "lib/device/stream.hpp"

namespace lockstep::device {

class Pattern {
 public:
  /// `period` is on the host, and holds `pattern_period` elements.
  Pattern(const Stream& stream, ConstBuffer period);

  /// Enqueues. Element i becomes entry `start + i`, modulo the period.
  void write(const Stream& stream, void* data, std::size_t count, std::size_t start) const;

 private:
  friend class Verifier;
  DataType type_;
  Allocation table_;
};

struct WrongElement {
  /// Which of the comparisons, from 0, and where in it.
  std::size_t comparison;
  std::size_t index;
  std::uint64_t bits;
};

struct Summary {
  std::uint64_t wrong = 0;
  /// Up to Mismatches::kept of them, in order.
  std::vector<WrongElement> first;
};

/// Any number of comparisons, of which only a Summary comes back to the host.
class Verifier {
 public:
  explicit Verifier(const Stream& stream);

  /// Enqueues. The data must stay as it is until collect().
  void compare(const Pattern& pattern, const void* data, std::size_t count, std::size_t start);
  /// Waits, and begins afresh.
  Summary collect();

 private:
  struct Comparison {
    const std::byte* data;
    std::size_t element_size;
    /// The elements of all earlier ones.
    std::uint64_t label;
  };

  void clear();

  Stream stream_;
  Allocation found_;
  std::vector<Comparison> comparisons_;
  std::uint64_t elements_ = 0;
};

}  // namespace lockstep::device
