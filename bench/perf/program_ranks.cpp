#include "bench/perf/program_ranks.hpp"

#include <unistd.h>

#include <set>

#include "collectives/communicator/environment.hpp"
#include "collectives/communicator/rendezvous.hpp"
#include "collectives/engines/plugin/protection.hpp"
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

ProgramRanks::ProgramRanks(Options options)
    : options_(detail::with_environment(std::move(options))),
      watchdog_(watchdog_timeout(options_.timeout.value_or(default_timeout))),
      control_(join_control(options_)),
      ranks_(meet()),
      comm_(join()),
      timer_(comm_, watchdog_) {
  watchdog_.disarm();
}

ProgramRanks::~ProgramRanks() { watchdog_.set_position("closing its communicator"); }

int ProgramRanks::local_ranks() const {
  const std::string& own = ranks_[control_.rank()].host;
  return static_cast<int>(
      std::count_if(ranks_.begin(), ranks_.end(), [&](const RankInfo& info) { return info.host == own; }));
}

bool ProgramRanks::oversubscribed() const {
  std::set<std::int64_t> cpus;
  for (const RankInfo& info : ranks_) {
    if (info.host == ranks_[control_.rank()].host)
      cpus.insert(info.allowed_cpus.begin(), info.allowed_cpus.end());
  }
  return local_ranks() > std::min(static_cast<int>(cpus.size()), cpu_quota());
}

std::vector<Record> ProgramRanks::exchange(const Record& own) {
  watchdog_.set_position("waiting for the other ranks' figures");
  const std::string text = own.json();
  auto longest = static_cast<std::int64_t>(text.size());
  control_.all_reduce(Buffer(&longest, 1), Op::max);
  const std::string padded = text + std::string(longest - text.size(), ' ');
  std::string all(longest * control_.size(), ' ');
  control_.all_gather(padded, all);
  watchdog_.disarm();
  std::vector<Record> records;
  for (std::size_t start = 0; start < all.size(); start += longest)
    records.push_back(Record::parse(all.substr(start, longest)));
  return records;
}

std::vector<ProgramRanks::RankInfo> ProgramRanks::meet() {
  std::vector<RankInfo> ranks;
  const std::vector<int> cpus = allowed_cpus();
  Record own;
  own.set("host", host_name()).set("pid", getpid()).set("cpu", cpu_model());
  for (const Record& info : exchange(own.set("cpus", std::vector<std::int64_t>(cpus.begin(), cpus.end())))) {
    ranks.push_back({info.text("host"), info.integer("pid"), info.text("cpu"), info.integers("cpus")});
  }
  return ranks;
}

Communicator ProgramRanks::join() {
  watchdog_.set_position("starting");
  protection.repairs = false;
  return Communicator::from_environment(options_);
}

void ProgramRanks::share_gpu(const device::Gpu& gpu) {
  const device::Properties properties = gpu.properties();
  // nccl-tests leaves out the function, the ".0".
  const std::string_view bus = properties.bus_id;
  Record own;
  own.set("model", std::string_view(properties.name))
      .set("gpu", gpu.ordinal().value_or(0))
      .set("bus", bus.substr(0, bus.find('.')));
  for (auto info = ranks_.begin(); const Record& record : exchange(own)) {
    info->model = record.text("model");
    info->gpu = record.integer("gpu");
    info++->bus = record.text("bus");
  }
}

std::vector<Measurement> ProgramRanks::measure(Benchmark& benchmark, const Repetitions& repetitions,
                                               const std::string& position) {
  std::vector<Measurement> all;
  for (const Record& record : exchange(timer_.measure(benchmark, repetitions, position).record())) {
    all.push_back(Measurement::from(record));
  }
  return all;
}

void ProgramRanks::wait_for_all() { exchange(Record()); }

}  // namespace lockstep::bench
