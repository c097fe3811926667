#include "bench/perf/world.hpp"

#include <unistd.h>

#include <set>

#include "collectives/communicator/environment.hpp"
#include "collectives/engines/methods.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/token.hpp"

namespace lockstep::bench {
namespace {

bool under_our_launcher() {
  return environment_variable("LOCKSTEP_RANK") || environment_variable("LOCKSTEP_PLUGIN_RANK");
}

/// The method that matches the mpirun which started this process. Empty under our launcher or none.
std::string launchers_method() {
  if (under_our_launcher()) return "";
  if (environment_variable("OMPI_COMM_WORLD_SIZE")) return "mpi";
  return environment_variable("PMI_SIZE") ? "mpich" : "";
}

Communicator join_control(const Options& options) {
  const std::string method = launchers_method();
  if (!method.empty()) {
    // One process holds one MPI, so the library goes here too unless it is meant for another method.
    const bool same_library = options.method == method || (options.method.empty() && options.plugin.empty());
    return {0,
            1,
            nullptr,
            {.method = method,
             .timeout = options.timeout,
             .library = same_library ? options.library : "",
             .threads = options.threads}};
  }
  const Membership membership = detail::membership_from_environment(options);
  return {membership.rank,
          membership.size,
          membership.store,
          {.method = "tcp", .timeout = options.timeout, .address = options.address, .threads = false}};
}

}  // namespace

bool has_launcher() { return under_our_launcher() || !launchers_method().empty(); }

World::World(Options options)
    : options_(detail::with_environment(std::move(options))),
      watchdog_(watchdog_timeout(options_.timeout.value_or(default_timeout))),
      control_(join_control(options_)),
      members_(meet()),
      comm_(join()),
      timer_(comm_, watchdog_) {
  watchdog_.rest();
}

World::~World() { watchdog_.stand("closing its communicator"); }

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
  watchdog_.stand("waiting for the other ranks' figures");
  const std::string text = own.json();
  auto longest = static_cast<std::int64_t>(text.size());
  control_.all_reduce(Buffer(&longest, 1), Op::max);
  const std::string padded = text + std::string(longest - text.size(), ' ');
  std::string all(longest * control_.size(), ' ');
  control_.all_gather(padded, all);
  watchdog_.rest();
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
  const std::string launchers = launchers_method();
  const bool unreachable = local_ranks() < control_.size() && options_.address.empty();
  if (unreachable && options_.method.empty() && options_.plugin.empty()) options_.method = launchers;
  watchdog_.stand("starting");
  if (launchers.empty() || options_.method == "mpi" || options_.method == "mpich") {
    if (!launchers.empty() && options_.method != launchers) {
      refuse("this mpirun belongs to the method {}, and cannot start {}", launchers, options_.method);
    }
    return Communicator::from_environment(options_);
  }
  if (unreachable)
    refuse("across hosts, {} needs each rank's own address in LOCKSTEP_ADDRESS", options_.method);

  // mpirun brings no store, so rank 0 serves one and MPI carries the way to it.
  std::shared_ptr<Store> store;
  Record way;
  if (control_.rank() == 0) {
    const std::string token = random_token();
    const std::string host = options_.address.empty() ? "127.0.0.1" : options_.address;
    store = Store::serve(host.find(':') == std::string::npos ? host + ":0" : "[" + host + "]:0", token);
    way.set("address", store->address()).set("token", token);
  }
  way = exchange(way).front();
  watchdog_.stand("starting");
  if (!store)
    store =
        Store::connect(way.text("address"), way.text("token"), options_.timeout.value_or(default_timeout));
  return {control_.rank(), control_.size(), store, options_};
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
