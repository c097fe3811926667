#include "collectives/engines/native/choice.hpp"

#include <algorithm>

namespace lockstep {

std::string_view choose_method(std::span<const int> hosts) {
  const auto host_count = static_cast<std::size_t>(*std::max_element(hosts.begin(), hosts.end())) + 1;
  if (host_count == 1) return "shm";
  return host_count == hosts.size() ? "tcp" : "tcp:hierarchical";
}

const Algorithm& choose_tcp_algorithm(const Call& call, int ranks) {
  static const Algorithm& ring = find_algorithm("ring");
  static const Algorithm& bruck = find_algorithm("bruck");
  static const Algorithm& tree = find_algorithm("tree");
  static const Algorithm& recursive_doubling = find_algorithm("recursive_doubling");
  static const Algorithm& direct = find_algorithm("direct");

  // A message shorter than this takes less time to move than to start, so few rounds beat few bytes.
  constexpr std::size_t small = std::size_t{64} << 10;
  const std::size_t bytes = call.count * size_of(call.type);
  const bool has_small_shares = bytes / static_cast<std::size_t>(ranks) < small;
  switch (call.collective) {
    case Collective::barrier:
      return recursive_doubling;
    case Collective::all_reduce:
      if (bytes <= small) return recursive_doubling;
      return has_small_shares ? bruck : ring;
    case Collective::reduce:
    case Collective::broadcast:
      return has_small_shares || ranks == 2 ? tree : ring;
    case Collective::all_gather:
    case Collective::reduce_scatter:
      return bytes < small ? bruck : ring;
    case Collective::gather:
    case Collective::scatter:
      return bytes * static_cast<std::size_t>(ranks) < small ? tree : direct;
    case Collective::all_gather_v:
      return ring;
    default:
      return direct;
  }
}

}  // namespace lockstep
