#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace lockstep {

inline constexpr std::size_t cache_line = 64;

constexpr std::size_t ceil_div(std::size_t value, std::size_t step) { return (value + step - 1) / step; }
constexpr std::size_t round_up(std::size_t value, std::size_t step) { return ceil_div(value, step) * step; }

/// Uninitialised bytes that start on a cache line.
class AlignedMemory {
 public:
  AlignedMemory() = default;
  explicit AlignedMemory(std::size_t bytes)
      : data_(static_cast<std::byte*>(::operator new (bytes, std::align_val_t{cache_line}))), size_(bytes) {}

  [[nodiscard]] std::byte* data() const { return data_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }

  /// Makes room for at least `bytes`. Growing loses the contents.
  void reserve(std::size_t bytes) {
    if (bytes > size_) *this = AlignedMemory(bytes);
  }

 private:
  struct Release {
    void operator()(std::byte* data) const { ::operator delete (data, std::align_val_t{cache_line}); }
  };
  std::unique_ptr<std::byte, Release> data_;
  std::size_t size_ = 0;
};

}  // namespace lockstep
