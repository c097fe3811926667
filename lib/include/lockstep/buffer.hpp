#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <type_traits>

namespace lockstep {

enum class DataType : std::uint8_t {
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  float8_e4m3,
  float8_e5m2,
};

/// The bits of one narrow float. For a type of your own with the same layout, give Buffer the
/// pointer, the count and the DataType.
struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};
struct Float8E4M3 {
  std::uint8_t bits;
};
struct Float8E5M2 {
  std::uint8_t bits;
};

/// Bytes in one element.
constexpr std::size_t size_of(DataType type) noexcept {
  switch (type) {
    case DataType::int8:
    case DataType::uint8:
    case DataType::float8_e4m3:
    case DataType::float8_e5m2:
      return 1;
    case DataType::int16:
    case DataType::uint16:
    case DataType::float16:
    case DataType::bfloat16:
      return 2;
    case DataType::int32:
    case DataType::uint32:
    case DataType::float32:
      return 4;
    default:
      return 8;
  }
}

namespace detail {

template <class T, class... Choices>
concept one_of = (std::is_same_v<std::remove_const_t<T>, Choices> || ...);

template <class Range>
using element_of = std::remove_pointer_t<decltype(std::data(std::declval<Range&>()))>;

}  // namespace detail

/// A type that buffers can hold.
template <class T>
concept Element = (std::is_integral_v<T> && !detail::one_of<T, bool> && sizeof(T) <= 8) ||
                  detail::one_of<T, std::byte, float, double, Float16, BFloat16, Float8E4M3, Float8E5M2>;

template <Element T>
constexpr DataType data_type_of() noexcept {
  if constexpr (detail::one_of<T, float, double>) {
    return sizeof(T) == 4 ? DataType::float32 : DataType::float64;
  } else if constexpr (detail::one_of<T, Float16, BFloat16>) {
    return detail::one_of<T, Float16> ? DataType::float16 : DataType::bfloat16;
  } else if constexpr (detail::one_of<T, Float8E4M3, Float8E5M2>) {
    return detail::one_of<T, Float8E4M3> ? DataType::float8_e4m3 : DataType::float8_e5m2;
  } else if constexpr (sizeof(T) == 1) {
    return std::is_signed_v<T> ? DataType::int8 : DataType::uint8;
  } else if constexpr (sizeof(T) == 2) {
    return std::is_signed_v<T> ? DataType::int16 : DataType::uint16;
  } else if constexpr (sizeof(T) == 4) {
    return std::is_signed_v<T> ? DataType::int32 : DataType::uint32;
  } else {
    return std::is_signed_v<T> ? DataType::int64 : DataType::uint64;
  }
}

/// Where a buffer lies. `device` is the memory of the communicator's GPU.
enum class Memory : std::uint8_t { host, device };

/// A view of contiguous elements. It owns nothing: the memory must outlive the call that takes it, or
/// that call's Request. Use it as Buffer (writable) or ConstBuffer.
template <class Void>
class BasicBuffer {
 public:
  /// No elements; for an argument that this rank does not use.
  constexpr BasicBuffer() = default;
  constexpr BasicBuffer(Void* data, std::size_t count, DataType type, Memory memory = Memory::host) noexcept
      : data_(data), count_(count), type_(type), memory_(memory) {}

  template <Element T>
  requires std::is_convertible_v<T*, Void*>
  constexpr BasicBuffer(T* data, std::size_t count, Memory memory = Memory::host) noexcept
      : BasicBuffer(data, count, data_type_of<T>(), memory) {}

  /// From a vector, array, span, SharedBuffer or any other contiguous range in host memory.
  template <class Range, Element T = detail::element_of<Range>>
  requires std::is_convertible_v<T*, Void*>
  constexpr BasicBuffer(Range&& range) noexcept  // NOLINT(bugprone-forwarding-reference-overload)
      : BasicBuffer(std::data(range), std::size(range)) {}

  template <class Other>
  requires std::is_convertible_v<Other*, Void*>
  constexpr BasicBuffer(BasicBuffer<Other> other) noexcept
      : BasicBuffer(other.data(), other.count(), other.type(), other.memory()) {}

  [[nodiscard]] constexpr Void* data() const noexcept { return data_; }
  [[nodiscard]] constexpr std::size_t count() const noexcept { return count_; }
  [[nodiscard]] constexpr DataType type() const noexcept { return type_; }
  [[nodiscard]] constexpr Memory memory() const noexcept { return memory_; }
  [[nodiscard]] constexpr std::size_t bytes() const noexcept { return count_ * size_of(type_); }

 private:
  Void* data_ = nullptr;
  std::size_t count_ = 0;
  DataType type_ = DataType::uint8;
  Memory memory_ = Memory::host;
};

using Buffer = BasicBuffer<void>;
using ConstBuffer = BasicBuffer<const void>;

}  // namespace lockstep
