#include "bench/perf/program_ranks.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "collectives/communicator/access.hpp"
#include "collectives/communicator/environment.hpp"
#include "collectives/communicator/rendezvous.hpp"
#include "lib/os/machine.hpp"

namespace lockstep::bench {
namespace {

/// Whether an MPI has to bring the ranks together, since it needs the launcher's PMI for itself.
bool meets_only_through_mpi(const Options& options) {
  const auto launch = detail::foreign_launch();
  return launch && !detail::can_meet_under(*launch) && detail::leaves_world_to_library(options);
}

Communicator join_control(const Options& options, const RankLayout& layout) {
  if (meets_only_through_mpi(options)) return Communicator::from_environment(options);
  Options own{.method = layout.times_barriers ? "" : "tcp",
              .timeout = options.timeout,
              .address = options.address,
              .threads = false};
  const Membership membership = detail::membership_from_environment(own);
  return {membership.rank, membership.size, membership.store, own};
}

}  // namespace

bool has_launcher() { return detail::is_under_our_launcher() || detail::foreign_launch(); }

std::vector<std::string> ProgramRanks::all_gather_bytes(std::string own) {
  watchdog_.set_position("waiting for the other ranks' figures");
  std::vector<std::uint64_t> sizes(control_.size());
  control_.all_gather(std::array<std::uint64_t, 1>{own.size()}, sizes);
  own.resize(std::ranges::max(sizes));
  std::string all(own.size() * sizes.size(), ' ');
  control_.all_gather(own, all);
  watchdog_.disarm();
  std::vector<std::string> parts;
  for (std::size_t peer = 0; peer < sizes.size(); ++peer)
    parts.push_back(all.substr(peer * own.size(), sizes[peer]));
  return parts;
}

ProgramRanks::ProgramRanks(Options options, const RankLayout& layout)
    : options_(detail::with_environment(std::move(options))),
      watchdog_(watchdog_timeout(options_.timeout.value_or(default_timeout))),
      control_(join_control(options_, layout)),
      ranks_(all_gather(RankInfo{host_name(), getpid(), layout.group_of ? layout.group_of(rank()) : 0,
                                 cpu_model(), allowed_cpus()})),
      whole_(join()),
      part_(join_group()),
      timer_(comm(), watchdog_) {
  watchdog_.disarm();
}

ProgramRanks::~ProgramRanks() { watchdog_.set_position("closing its communicator"); }

std::vector<int> ProgramRanks::group_sizes() const {
  std::map<int, std::size_t> places;
  std::vector<int> sizes;
  for (const RankInfo& info : ranks_) {
    if (places.emplace(info.group, sizes.size()).second) sizes.push_back(0);
    ++sizes[places[info.group]];
  }
  return sizes;
}

int ProgramRanks::local_ranks() const {
  return static_cast<int>(std::ranges::count(ranks_, ranks_[control_.rank()].host, &RankInfo::host));
}

bool ProgramRanks::oversubscribed() const {
  std::set<int> cpus;
  for (const RankInfo& info : ranks_) {
    if (info.host == ranks_[control_.rank()].host)
      cpus.insert(info.allowed_cpus.begin(), info.allowed_cpus.end());
  }
  return local_ranks() > std::min(static_cast<int>(cpus.size()), cpu_quota());
}

Communicator ProgramRanks::join() {
  watchdog_.set_position("starting");
  return detail::Access::from_environment(options_, Repairs::off);
}

// The groups are split from the whole, which has given each rank of a host a GPU of its own.
std::optional<Communicator> ProgramRanks::join_group() {
  if (group_sizes().size() == 1) return std::nullopt;
  watchdog_.set_position("forming its group");
  return whole_.split(ranks_[rank()].group);
}

void ProgramRanks::share_gpu(const device::Gpu& gpu) {
  const device::Properties properties = gpu.properties();
  // nccl-tests leaves out the function, the ".0".
  const std::string_view bus = properties.bus_id;
  RankInfo own = ranks_[control_.rank()];
  own.model = properties.name;
  own.gpu = gpu.ordinal().value_or(0);
  own.bus = bus.substr(0, bus.find('.'));
  ranks_ = all_gather(own);
}

std::vector<Measurement> ProgramRanks::measure(Benchmark& benchmark, const Repetitions& repetitions,
                                               const std::string& position) {
  return all_gather(timer_.measure(benchmark, repetitions, position));
}

}  // namespace lockstep::bench
