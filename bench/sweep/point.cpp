#include "bench/sweep/point.hpp"

#include <fmt/core.h>

#include "lib/collective_table.hpp"
#include "lib/text.hpp"

namespace lockstep::bench {

std::uint64_t Point::bytes() const {
  return count * size_of(type) * traits_of(collective).most_blocks(ranks);
}

double Point::algorithm_bandwidth(double time_us) const {
  return static_cast<double>(bytes()) / time_us / 1e3;
}

double Point::bus_bandwidth(double time_us) const {
  return algorithm_bandwidth(time_us) * traits_of(collective).bus_factor(ranks);
}

std::string_view Point::op_name() const { return reduces(collective) ? name_of(op) : "none"; }

std::string Point::heading() const {
  std::string text(name_of(collective));
  if (collective != Collective::barrier) text += fmt::format(" {}", name_of(type));
  if (reduces(collective)) text += fmt::format(" {}", name_of(op));
  if (has_root(collective)) text += fmt::format(", root {}", root);
  return in_place ? text + ", in place" : text;
}

std::string Point::text() const { return fmt::format("{}, {}", heading(), format_size(bytes())); }

}  // namespace lockstep::bench
