// The list of algorithms.
#pragma once

#include <optional>
#include <string_view>

#include "collectives/plans/plan.hpp"

namespace lockstep {

struct Algorithm {
  /// As in "tcp:ring".
  std::string_view name;
  /// Nothing for a collective that it has no form of. Never asked for barrier, send_receive, the
  /// variable-count collectives or a world of one.
  std::optional<Plan> (*plan)(const Shape& shape);
  /// Its plans tell ranks on one host from ranks on others, so it runs over both transports at once.
  bool follows_hosts = false;
};

std::span<const Algorithm> all_algorithms();
/// Refuses an unknown name with the valid ones.
const Algorithm& find_algorithm(std::string_view name);

/// The plan that runs, for any collective but send_receive. A barrier is an all_reduce of nothing, and a
/// variable-count collective has the plan of its fixed form. Where the algorithm has none, "direct" stands
/// in.
Plan make_plan(const Algorithm& algorithm, const Shape& shape);

}  // namespace lockstep
