// lockstep links: finds the bad hosts and links of a cluster.

#include "cli/commands/commands.hpp"
#include "cli/support/common_flags.hpp"
#include "cli/support/print.hpp"
#include "cli/support/run_folder.hpp"
#include "launch/host_survey.hpp"
#include "launch/hosts/gpus.hpp"
#include "lib/aligned_memory.hpp"
#include "lib/counted.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "suites/common/rejected_hosts.hpp"

namespace lockstep::cli {
namespace {

links::Settings parse_links(const Arguments& arguments, CommonFlags& common) {
  Flags flags("lockstep links", "Checks and times every pair of hosts, and names the bad hosts and links.");
  links::Settings settings;
  common.add_timeout(flags);
  flags.text("--method", common.options.method, "METHOD", "What carries the messages (default tcp)");
  common.add_plugin(flags);
  common.add_out(flags);
  flags.value("--bytes", "SIZE", "Of each message (default: what fills the link, from 4M to 256M)",
              [&](const std::string& given) {
                const std::uint64_t bytes = parse_size(given);
                if (bytes < 1024 || bytes > 1U << 30) refuse("give a size from 1K to 1G, not '{}'", given);
                settings.bytes = round_up(bytes, sizeof(std::uint64_t));
              });
  flags.value(
      "--slow-below", "SHARE",
      fmt::format("A pair is slow below this share of the usual speed (default {:g})", settings.slow_below),
      [&](const std::string& given) {
        settings.slow_below = to_number(given).value_or(-1);
        if (!(settings.slow_below >= 0 && settings.slow_below < 1))
          refuse("give a number from 0 to below 1, not '{}'", given);
      });
  flags.parse(arguments);

  std::vector<HostSlots>& hosts = common.cluster.hosts;
  if (hosts.size() < 2)
    refuse("links needs two hosts or more: give --hosts or --hostfile, or run it in a batch job");
  if (hosts.size() > links::most_hosts)
    refuse("links takes up to {} hosts, not {}; check them in parts", links::most_hosts, hosts.size());
  for (HostSlots& host : hosts) host.slots = 1;
  common.ranks = static_cast<int>(hosts.size());
  if (!common.names_methods()) common.options.method = "tcp";
  return settings;
}

/// A host that lacks a GPU is rejected, so that it does not take that rail from the others.
void choose_rails(const Candidate& method, links::Settings& settings, RunFolder& run, Progress& progress) {
  Cluster& cluster = settings.cluster;
  const std::vector<launch::HostGpus> hosts =
      launch::survey_gpus(method.options, cluster.slots(), cluster).hosts;
  for (const HostFailure& fault : launch::find_gpu_faults(hosts, /*all_need_gpus=*/true)) {
    settings.absent.push_back(fault);
    std::erase_if(cluster.hosts, [&](const HostSlots& host) { return host.name == fault.host; });
  }
  if (cluster.hosts.empty()) return;
  settings.gpus =
      gpus_per_host(launch::probe_on_hosts(method.method, method.options, cluster.slots(), cluster));
  const int idle = launch::count_usable_gpus(hosts, cluster) - settings.gpus * cluster.slots();
  if (idle <= 0) return;
  const std::string reason = fmt::format("{} on rails that some host was not granted", counted(idle, "GPU"));
  run.not_tested("links", method.name, reason);
  progress.print("Not tested: " + reason);
}

void print_hosts(const links::Result& result, Progress& progress) {
  std::size_t width = 4;
  for (const links::HostResult& host : result.hosts) width = std::max(width, host.name.size());
  progress.print(
      fmt::format("{:{}}  {:11}  sends GB/s  receives GB/s  latency us", "host", width, "verdict"));
  for (const links::HostResult& host : result.hosts) {
    const std::string figures =
        fmt::format("{:10.3g}  {:13.3g}  {:10.1f}", host.sends, host.receives, host.latency_us);
    const std::string row = fmt::format("{:{}}  {:11}  {}", host.name, width, name_of(host.verdict),
                                        host.sends > 0 ? figures : "");
    progress.print(trim(row));
  }
  progress.print("\n" + result.summary + list_faults(result, "\n"));
}

Status conclude_links(const links::Result& result, const std::string& method, RunFolder& run,
                      Progress& progress) {
  if (result.interrupted) {
    progress.print("INTERRUPTED: no host was judged");
    return run.finish(Status::failed, /*interrupted=*/true);
  }
  print_hosts(result, progress);
  if (!result.has_judged_speed) {
    run.not_tested("links", method, too_few_pairs);
    progress.print(too_few_pairs);
  }
  std::set<std::string> rejected;
  for (const links::HostResult& host : result.hosts) {
    if (is_rejected(host.verdict)) rejected.insert(host.name);
  }
  if (const std::string advice = write_rejected_hosts(run.folder(), rejected); !advice.empty())
    progress.print(advice);
  progress.print("For the heat map: " + shell_command({"lockstep", "report", run.folder()}));
  if (result.faults.empty()) {
    progress.print(fmt::format("PASS: {} hosts on {}", result.hosts.size(), method));
    return run.finish(Status::ok);
  }
  progress.print(fmt::format("FAIL: {}, {}", counted(rejected.size(), "rejected host"),
                             counted(result.faults.size() - rejected.size(), "bad link")));
  return run.finish(Status::failed);
}

}  // namespace

Status links_command(const Arguments& arguments) {
  CommonFlags common;
  links::Settings settings = parse_links(arguments, common);
  const Candidate method = common.probed(common.chosen_methods()).front();
  method.require_if_named();
  settings.method = method;
  if (!method.library.launcher.empty()) {
    fail(ErrorCode::unsupported,
         "{} cannot carry links, since one pair's failure would end all its ranks; use tcp", method.name);
  }

  RunFolder run("links", arguments, common);
  run.describe(method);
  settings.absent = run.survey_hosts(common, print_warning);
  settings.cluster = common.cluster;
  Progress progress;
  if (method.method.traits.needs_gpus) choose_rails(method, settings, run, progress);
  settings.on_progress = [&progress](const std::string& text) { progress.show(text); };
  try {
    return conclude_links(links::check_links(settings, run.sink()), method.name, run, progress);
  } catch (const Error& error) {
    run.failure("links", method.name, error.what());
    run.finish(Status::failed);
    throw;
  }
}

}  // namespace lockstep::cli
