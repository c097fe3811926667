#include "cli/support/host_flags.hpp"

#include "launch/agent/outer_launcher.hpp"
#include "launch/hosts/host_list.hpp"
#include "launch/hosts/remote_command.hpp"
#include "launch/hosts/scheduler.hpp"
#include "launch/process/process.hpp"
#include "lib/fail.hpp"
#include "lib/os/interfaces.hpp"

namespace lockstep::cli {
namespace {

/// Hosts that the user names need only the scheduler's launcher, and run without it too.
void use_allocation(Cluster& cluster, bool needs_hosts) {
  try {
    const Cluster allocation = launch::allocation();
    if (cluster.launcher.empty()) cluster.launcher = allocation.launcher;
    if (needs_hosts) cluster.hosts = allocation.hosts;
  } catch (const Error& error) {
    if (needs_hosts)
      refuse("cannot use the batch job's hosts: {}; name the hosts to run on with --hosts", error.what());
  }
}

void follow_launcher(const Flags& flags, const detail::ForeignLaunch& launch, CommonFlags& common) {
  const auto cluster = launch::cluster_under(launch, common.options);
  if (!cluster) throw NothingLeftToDo{};
  common.cluster = *cluster;
  if (!flags.given("--ranks")) common.ranks = launch.size;
  if (flags.given("--launcher")) refuse("{} has started this command already; drop --launcher", launch.name);
}

void choose_hosts(const Flags& flags, Cluster cluster, CommonFlags& common) {
  const bool is_discovered = flags.given("--discover");
  if (cluster.hosts.empty() && !is_discovered && !common.is_a_launcher) {
    if (const auto launch = detail::foreign_launch()) return follow_launcher(flags, *launch, common);
    detail::refuse_unknown_launcher();
  }
  if (is_discovered && !cluster.hosts.empty()) refuse("--discover names the hosts, so give no others");
  use_allocation(cluster, cluster.hosts.empty() && !is_discovered);
  if (cluster.hosts.empty() && !is_discovered) {
    if (flags.given("--launcher")) refuse("--launcher needs hosts to start, from --hosts or --hostfile");
    return;
  }
  if (!is_discovered && !flags.given("--ranks")) {
    common.ranks = cluster.slots();
    if (common.ranks > max_ranks)
      refuse("the hosts have {} slots, and a job takes up to {} ranks; give --ranks", common.ranks,
             max_ranks);
  }
  common.cluster = std::move(cluster);
}

}  // namespace

void require_launchers_size(const CommonFlags& common) {
  const auto& launch = common.cluster.outer;
  if (launch && launch->size != common.ranks)
    refuse("{} started {} ranks, but --ranks asks for {}; leave the flag out", launch->name, launch->size,
           common.ranks);
}

void refuse_other_launchers() {
  if (const auto launch = detail::foreign_launch())
    refuse("this command starts its own ranks, and {} has started {} of it; run it once", launch->name,
           launch->size);
  detail::refuse_unknown_launcher();
}

void add_host_flags(Flags& flags, CommonFlags& common) {
  const auto cluster = std::make_shared<Cluster>();
  const auto take = [cluster](std::vector<HostSlots> hosts, const std::string& given) {
    if (hosts.empty()) refuse("'{}' names no host with a slot", given);
    if (!cluster->hosts.empty()) refuse("hosts were given already; name them all in one list or file");
    cluster->hosts = std::move(hosts);
  };
  flags.value("--hosts", "HOST[:SLOTS],...",
              "Run on these, such as node[01-16]:8 (default: the batch job's, or this one)",
              [take](const std::string& given) { take(launch::parse_hosts(given), given); });
  flags.value("--hostfile", "FILE", "The same from lines of HOST:SLOTS or HOST slots=N",
              [take](const std::string& given) { take(launch::read_hostfile(given), given); });
  flags.value("--launcher", "TEMPLATE", "Starts a program on {host} (default: the scheduler's own, or ssh)",
              [cluster](const std::string& given) {
                const std::string program = launch::remote_command(given, "{host}", {}).front();
                if (program.find("{host}") == std::string::npos) launch::require_program(program);
                cluster->launcher = given;
              });
  flags.value("--interface", "NAME|SUBNET", "The network between the hosts, such as ib0 or 10.1.0.0/16",
              [&common](const std::string& given) {
                choose_address(given);
                common.options.address = given;
              });
  flags.after_parsing([&flags, cluster, &common] { choose_hosts(flags, *cluster, common); });
}

}  // namespace lockstep::cli
