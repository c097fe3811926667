#include "bench/perf/program_ranks.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "collectives/communicator/access.hpp"
#include "collectives/communicator/environment.hpp"
#include "collectives/communicator/rendezvous.hpp"
#include "launch/messages/encoding.hpp"
#include "lib/os/machine.hpp"

namespace lockstep::bench {
namespace {

/// Whether an MPI has to bring the ranks together, since they cannot meet in a store.
bool meets_only_through_mpi(const Options& options) {
  const auto launch = detail::foreign_launch();
  return launch && !detail::can_meet_under(*launch) && detail::leaves_world_to_library(options);
}

Communicator join_control(const Options& options) {
  if (meets_only_through_mpi(options)) return Communicator::from_environment(options);
  Options own{.method = "tcp", .timeout = options.timeout, .address = options.address, .threads = false};
  const Membership membership = detail::membership_from_environment(own);
  return {membership.rank, membership.size, membership.store, own};
}

}  // namespace

bool has_launcher() { return detail::is_under_our_launcher() || detail::foreign_launch(); }

template <class Message>
std::vector<Message> ProgramRanks::all_gather(const Message& own) {
  watchdog_.set_position("waiting for the other ranks' figures");
  std::string encoded = launch::encode(own);
  std::vector<std::uint64_t> sizes(control_.size());
  control_.all_gather(std::array<std::uint64_t, 1>{encoded.size()}, sizes);
  encoded.resize(std::ranges::max(sizes));
  std::string all(encoded.size() * sizes.size(), ' ');
  control_.all_gather(encoded, all);
  watchdog_.disarm();
  std::vector<Message> messages;
  for (std::size_t rank = 0; rank < sizes.size(); ++rank)
    messages.push_back(launch::decode<Message>(all.substr(rank * encoded.size(), sizes[rank])));
  return messages;
}

ProgramRanks::ProgramRanks(Options options)
    : options_(detail::with_environment(std::move(options))),
      watchdog_(watchdog_timeout(options_.timeout.value_or(default_timeout))),
      control_(join_control(options_)),
      ranks_(all_gather(RankInfo{host_name(), getpid(), cpu_model(), allowed_cpus()})),
      comm_(join()),
      timer_(comm_, watchdog_) {
  watchdog_.disarm();
}

ProgramRanks::~ProgramRanks() { watchdog_.set_position("closing its communicator"); }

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

void ProgramRanks::wait_for_all() { all_gather(true); }

}  // namespace lockstep::bench
