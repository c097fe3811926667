// Lists the fields of a plain struct, so that a message is declared once and no field can be left out.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <type_traits>

namespace lockstep::launch {

/// Public fields, with no constructor, base class or built-in array. It leaves out std::array.
template <class T>
concept PlainStruct = std::is_class_v<T> && std::is_aggregate_v<T> && !requires {
  typename T::iterator;
};

/// Never converted, but Clang wants a body for a type that is local to a file.
struct AnyField {
  template <class T>
  operator T() const {
    std::abort();
  }
};

/// A struct has as many fields as the most values that initialise it.
template <class Struct, class... Values>
consteval std::size_t count_fields() {
  if constexpr (requires { Struct{Values{}..., AnyField{}}; }) {
    return count_fields<Struct, Values..., AnyField>();
  } else {
    return sizeof...(Values);
  }
}

/// Calls `visit` once, with all fields in order, unless there are none.
template <PlainStruct Struct, class Visit>
void with_fields([[maybe_unused]] Struct& value, [[maybe_unused]] Visit& visit) {
  constexpr std::size_t count = count_fields<Struct>();
  static_assert(count <= 24, "put some of these fields in a struct of their own");
  // C++20 can unpack a struct only into names that are written out.
#define LOCKSTEP_UNPACK(n, ...)  \
  if constexpr (count == (n)) {  \
    auto& [__VA_ARGS__] = value; \
    visit(__VA_ARGS__);          \
  }
  LOCKSTEP_UNPACK(1, a)
  LOCKSTEP_UNPACK(2, a, b)
  LOCKSTEP_UNPACK(3, a, b, c)
  LOCKSTEP_UNPACK(4, a, b, c, d)
  LOCKSTEP_UNPACK(5, a, b, c, d, e)
  LOCKSTEP_UNPACK(6, a, b, c, d, e, f)
  LOCKSTEP_UNPACK(7, a, b, c, d, e, f, g)
  LOCKSTEP_UNPACK(8, a, b, c, d, e, f, g, h)
  LOCKSTEP_UNPACK(9, a, b, c, d, e, f, g, h, i)
  LOCKSTEP_UNPACK(10, a, b, c, d, e, f, g, h, i, j)
  LOCKSTEP_UNPACK(11, a, b, c, d, e, f, g, h, i, j, k)
  LOCKSTEP_UNPACK(12, a, b, c, d, e, f, g, h, i, j, k, l)
  LOCKSTEP_UNPACK(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  LOCKSTEP_UNPACK(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  LOCKSTEP_UNPACK(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  LOCKSTEP_UNPACK(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  LOCKSTEP_UNPACK(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  LOCKSTEP_UNPACK(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
  LOCKSTEP_UNPACK(19, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s)
  LOCKSTEP_UNPACK(20, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
  LOCKSTEP_UNPACK(21, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u)
  LOCKSTEP_UNPACK(22, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v)
  LOCKSTEP_UNPACK(23, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w)
  LOCKSTEP_UNPACK(24, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x)
#undef LOCKSTEP_UNPACK
}

}  // namespace lockstep::launch
