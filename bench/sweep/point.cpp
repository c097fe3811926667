#include "bench/sweep/point.hpp"

#include <fmt/core.h>

#include "lib/text.hpp"

namespace lockstep::bench {

Blocks blocks_of(Collective collective, int ranks) {
  const auto all = static_cast<std::size_t>(ranks);
  switch (collective) {
    case Collective::all_gather:
    case Collective::all_gather_v:
    case Collective::gather:
      return {1, all};
    case Collective::reduce_scatter:
    case Collective::scatter:
      return {all, 1};
    case Collective::all_to_all:
    case Collective::all_to_all_v:
      return {all, all};
    default:
      return {1, 1};
  }
}

std::uint64_t Point::bytes() const {
  const Blocks blocks = blocks_of(collective, ranks);
  return count * size_of(type) * std::max(blocks.in, blocks.out);
}

double Point::algorithm_bandwidth(double time_us) const {
  return static_cast<double>(bytes()) / time_us / 1e3;
}

double Point::bus_bandwidth(double time_us) const {
  const double remote_share = (ranks - 1.0) / ranks;
  switch (collective) {
    case Collective::all_reduce:
      return algorithm_bandwidth(time_us) * 2 * remote_share;
    case Collective::reduce:
    case Collective::broadcast:
    case Collective::send_receive:
      return algorithm_bandwidth(time_us);
    default:
      return algorithm_bandwidth(time_us) * remote_share;
  }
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
