#include "bench/sweep/sweep.hpp"

#include <algorithm>

#include "lib/collective_table.hpp"
#include "lib/counted.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::bench {
namespace {

void refuse_too_many(std::size_t count) {
  if (count > most_points) {
    refuse("the sweep has more than {} rows; take a larger step (-i) or factor (-f)", most_points);
  }
}

void refuse_unless_it_fits(const Sweep& sweep, int local_ranks) {
  const std::uint64_t largest = sweep.range.sizes().back();
  // An input and an output for each call in flight.
  const double needed =
      2.0 * static_cast<double>(largest) * static_cast<double>(sweep.mode.group) * local_ranks;
  const std::uint64_t available = available_memory();
  if (needed > static_cast<double>(available)) {
    refuse("a size of {} does not fit in memory: {} would take {:.4g} GiB, and {} is available; lower -e",
           format_size(largest), counted(local_ranks, "rank"), needed / 0x1p30, format_size(available));
  }
}

}  // namespace

std::string_view Mode::pacing() const {
  if (graph_launches > 0) return "graph";
  if (!back_to_back) return "barrier";
  return waits && place == BufferPlace::device ? "waiting" : "back_to_back";
}

std::string_view Mode::memory() const {
  if (place == BufferPlace::device) return !shared ? "device" : symmetric ? "symmetric" : "registered";
  return shared ? "shared" : "private";
}

Mode Mode::placed(bool on_device) const {
  Mode mode = *this;
  mode.place = on_device ? BufferPlace::device : BufferPlace::host;
  return mode;
}

void Mode::require_possible(std::string_view method, const Availability& library) const {
  if (place == BufferPlace::device && !library.takes_device_buffers) {
    refuse("{} takes no device buffers; choose a method that does, such as nccl", method);
  }
  if (graph_launches == 0) return;
  if (library.gpus == 0 || place == BufferPlace::host) {
    refuse(
        "-G,--cudagraph captures calls on a GPU's stream, as nccl makes them; here {} works on host memory",
        method);
  }
  if (!back_to_back || waits)
    refuse("a graph (-G) holds calls back to back, with no wait between; give -z 0");
}

std::vector<std::uint64_t> SizeRange::sizes() const {
  if (first > last) {
    refuse("the first size (-b {}) is above the last (-e {})", format_size(first), format_size(last));
  }
  if (first == last) return {first};
  if (factor > 1 && first == 0)
    refuse("a factor never advances from 0 bytes; raise -b, or give a step with -i");
  if (factor <= 1 && step == 0)
    refuse("the size never advances; give a factor above 1 (-f) or a step above 0 (-i)");
  std::vector<std::uint64_t> all;
  // Sizes are at most 2^53, so a double holds them exactly, and keeps what a fractional factor leaves over.
  for (auto size = static_cast<double>(first); size < static_cast<double>(last) + 1;) {
    all.push_back(static_cast<std::uint64_t>(size));
    refuse_too_many(all.size());
    size = factor > 1 ? size * factor : size + static_cast<double>(step);
  }
  return all;
}

std::vector<Point> Sweep::rows(int ranks) const {
  if (collective == Collective::barrier) return {{.collective = collective, .ranks = ranks}};
  const std::vector<std::uint64_t> sizes = range.sizes();
  const int roots = has_root(collective) && root < 0 ? ranks : 1;
  std::vector<Point> all;
  for (const DataType type : types) {
    for (const Op op : reduces(collective) ? ops : std::vector{Op::sum}) {
      for (int turn = 0; turn < roots && applies_to(op, type); ++turn) {
        const Point unit{collective, type, op, ranks, root < 0 ? turn : root, 1, in_place};
        for (const std::uint64_t size : sizes) all.emplace_back(unit).count = size / unit.bytes();
        refuse_too_many(all.size());
      }
    }
  }
  return all;
}

std::vector<Point> Sweep::points(int ranks) const {
  std::vector<Point> all = rows(ranks);
  if (range.first > 0 && collective != Collective::barrier) {
    std::erase_if(all, [](const Point& point) { return point.count == 0; });
  }
  const auto same = [](const Point& a, const Point& b) {
    return a.count == b.count && a.type == b.type && a.op == b.op && a.root == b.root;
  };
  all.erase(std::unique(all.begin(), all.end(), same), all.end());
  return all;
}

void Sweep::validate(int ranks, int local_ranks) const {
  if (root >= ranks)
    refuse("the root {} is not among the {}; choose from 0 to {}, or all", root, counted(ranks, "rank"),
           ranks - 1);
  if (rows(ranks).empty()) {
    refuse("the op '{}' takes integers, not {}", name_of(ops.front()), name_of(types.front()));
  }
  const CollectiveTraits& traits = traits_of(collective);
  if (in_place && !traits.works_in_place()) refuse("{} has no in-place form", name_of(collective));
  if (in_place && !mode.fresh && traits.overwrites_input()) {
    refuse("{} in place overwrites its input, so its buffers cannot be reused", name_of(collective));
  }
  if (collective != Collective::barrier && mode.place != BufferPlace::device)
    refuse_unless_it_fits(*this, local_ranks);
}

void Sweep::require_points(int ranks) const {
  if (points(ranks).empty())
    refuse("no size up to {} holds an element for each block; raise -e", format_size(range.last));
}

}  // namespace lockstep::bench
