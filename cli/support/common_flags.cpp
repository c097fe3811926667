#include "cli/support/common_flags.hpp"

#include <algorithm>

#include "cli/support/python.hpp"
#include "launch/agent/outer_launcher.hpp"
#include "launch/hosts/host_list.hpp"
#include "launch/hosts/remote_command.hpp"
#include "launch/hosts/scheduler.hpp"
#include "launch/process/process.hpp"
#include "lib/deadline.hpp"
#include "lib/fail.hpp"
#include "lib/os/interfaces.hpp"
#include "lib/text.hpp"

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

/// --hosts, --hostfile, --launcher and --interface.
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

void add_known_bug_flags(Flags& flags, std::vector<conformance::KnownBug>& bugs, bool& strict) {
  bugs = conformance::known_bugs();
  flags.list("--allow", "BUG", "These known vendor bugs, or with `known` all, do not fail the run",
             [&bugs](const std::string& id) { conformance::allow(bugs, id); });
  std::vector<std::string> names = conformance::ids_of(bugs);
  names.insert(names.begin(), "known");
  flags.legend("BUG", names);
  flags.toggle("--strict", strict, "Also fail if a known bug no longer shows where its entry says");
}

void CommonFlags::add_job(Flags& flags) {
  if (takes_rank_counts) {
    flags.list("--ranks", "N", fmt::format("Numbers of ranks (default {})", ranks),
               [this](const std::string& given) {
                 rank_counts.push_back(parse_list_item(given, max_ranks));
                 ranks = std::ranges::max(rank_counts);
               });
  } else {
    flags.integer("--ranks", ranks, 1, max_ranks, "Number of ranks");
  }
  add_timeout(flags);
  flags.after_parsing([this] { require_launchers_size(*this); });
}

void CommonFlags::add_timeout(Flags& flags) {
  const auto read = [this](const std::string& given) { options.timeout = parse_duration(given); };
  flags.value("--timeout", "SECONDS", "Bounds each wait, not the run", read,
              fmt::format("{:g}", options.timeout.value_or(default_timeout).count()));
  is_for_one_host ? flags.after_parsing(refuse_other_launchers) : add_host_flags(flags, *this);
}

void CommonFlags::add_plugin(Flags& flags) {
  flags.value("--plugin", "FILE.so", "A plug-in of your own, whose engine becomes the default method",
              [this](const std::string& given) { options.plugin = existing_path(given); });
  flags.value("--library", "PATH", "Another build of the method's vendor library: its file, or its prefix",
              [this](const std::string& given) { options.library = existing_path(given); });
}

void CommonFlags::add_method(Flags& flags) {
  flags.text("--method", options.method, "METHOD",
             "The method; `lockstep methods` shows which are available");
}

void CommonFlags::add_methods(Flags& flags, const std::string& help) {
  flags.list("--method", "METHOD", help, [this](const std::string& given) {
    if (std::ranges::count(methods, given) == 0) methods.push_back(given);
  });
}

void CommonFlags::add_variants(Flags& flags, const std::string& more) {
  add_methods(flags,
              "The methods: `all` is each engine's default, and METHOD@LIBRARY another build. " + more);
  flags.value("--variant", "TEXT", fmt::format("One more, with settings of its own: {}", variant_form),
              [this](const std::string& given) { variants.push_back(given); });
  add_plugin(flags);
}

void CommonFlags::add_out(Flags& flags) {
  flags.text("--out", out, "DIR", "Folder for the results (default: a new one under lockstep-results/)");
}

void CommonFlags::add_expect(Flags& flags) {
  flags.value("--expect", "FILE", "Also fail if the run misses these acceptance figures",
              [this](const std::string& given) {
                expect = existing_path(given);
                const PythonResult checked = run_python("expect", {expect, "--list-allowed"});
                constexpr std::string_view prefix = "lockstep: ";
                if (checked.status != Status::ok)
                  refuse("{}", checked.output.substr(checked.output.starts_with(prefix) ? prefix.size() : 0));
                // Python's own warnings may be among the lines.
                constexpr std::string_view mark = "allow ";
                allowed_by_expectations.clear();
                for (const std::string& line : split(checked.output, '\n')) {
                  if (line.starts_with(mark)) allowed_by_expectations.push_back(line.substr(mark.size()));
                }
              });
}

}  // namespace lockstep::cli
