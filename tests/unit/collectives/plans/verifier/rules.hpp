// What each collective gives a rank and owes it, and the rules that a plan can be held to without running.
#pragma once

#include <fmt/core.h>

#include <optional>

#include "verifier.hpp"

namespace lockstep::verifier {

struct Position {
  int rank = 0;
  std::size_t step = 0;
};

template <class... Args>
[[noreturn]] void refute(Flaw flaw, Position at, fmt::format_string<Args...> format, Args&&... args) {
  throw Refutation(flaw, fmt::format("rank {}, step {}: {}", at.rank, at.step,
                                     fmt::format(format, std::forward<Args>(args)...)));
}

/// One chunk of one rank's input.
struct Input {
  int rank = 0;
  int chunk = 0;

  bool operator==(const Input&) const = default;
};

bool exists(const World& world, int rank, Place place, int chunk);
/// What an output chunk is a copy of. Nothing if it is the reduction of every rank's.
std::optional<Input> origin_of(const World& world, int rank, int chunk);

void check_form(const World& world, const std::vector<Plan>& plans);

}  // namespace lockstep::verifier
