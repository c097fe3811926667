#include "bench/perf/world.hpp"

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

World::World(Options options)
    : options_(detail::with_environment(std::move(options))),
      watchdog_(watchdog_timeout(options_.timeout.value_or(default_timeout))),
      control_(join_control(options_)),
      members_(meet()),
      comm_(join()),
      timer_(comm_, watchdog_) {
  watchdog_.disarm();
}

World::~World() { watchdog_.set_position("closing its communicator"); }

int World::local_ranks() const {
  const std::string& own = members_[control_.rank()].host;
  return static_cast<int>(std::count_if(members_.begin(), members_.end(),
                                        [&](const Member& member) { return member.host == own; }));
}

bool World::oversubscribed() const {
  std::set<std::int64_t> cpus;
  for (const Member& member : members_) {
    if (member.host == members_[control_.rank()].host)
      cpus.insert(member.allowed_cpus.begin(), member.allowed_cpus.end());
  }
  return local_ranks() > std::min(static_cast<int>(cpus.size()), cpu_quota());
}

std::vector<Record> World::exchange(const Record& own) {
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

std::vector<World::Member> World::meet() {
  std::vector<Member> members;
  const std::vector<int> cpus = allowed_cpus();
  Record own;
  own.set("host", host_name()).set("pid", getpid()).set("cpu", cpu_model());
  for (const Record& member :
       exchange(own.set("cpus", std::vector<std::int64_t>(cpus.begin(), cpus.end())))) {
    members.push_back(
        {member.text("host"), member.integer("pid"), member.text("cpu"), member.integers("cpus")});
  }
  return members;
}

Communicator World::join() {
  watchdog_.set_position("starting");
  protection.repairs = false;
  return Communicator::from_environment(options_);
}

void World::introduce(const device::Gpu& gpu) {
  const device::Properties properties = gpu.properties();
  // nccl-tests leaves out the function, the ".0".
  const std::string_view bus = properties.bus_id;
  Record own;
  own.set("model", std::string_view(properties.name))
      .set("gpu", gpu.ordinal().value_or(0))
      .set("bus", bus.substr(0, bus.find('.')));
  for (auto member = members_.begin(); const Record& record : exchange(own)) {
    member->model = record.text("model");
    member->gpu = record.integer("gpu");
    member++->bus = record.text("bus");
  }
}

std::vector<Measurement> World::measure(Trial& trial, const Repetitions& repetitions,
                                        const std::string& position) {
  std::vector<Measurement> all;
  for (const Record& record : exchange(timer_.measure(trial, repetitions, position).record())) {
    all.push_back(Measurement::from(record));
  }
  return all;
}

void World::wait_for_all() { exchange(Record()); }

}  // namespace lockstep::bench
