#pragma once

namespace lockstep {

/// One function for each alternative of a variant, for std::visit. A missing one does not compile.
template <class... Functions>
struct Overloaded : Functions... {
  using Functions::operator()...;
};
template <class... Functions>
Overloaded(Functions...) -> Overloaded<Functions...>;

}  // namespace lockstep
