#include "cli/support/host_survey.hpp"

#include "collectives/launch/hosts/survey.hpp"
#include "lib/fail.hpp"

namespace lockstep::cli {

std::vector<HostFailure> survey_hosts(RunFolder& run, CommonFlags& common) {
  Cluster& cluster = default_cluster();
  if (!cluster.needs_agents(common.ranks)) return {};
  const std::vector<int> places = cluster.place(common.ranks);
  std::vector<std::string> hosts_of_ranks;
  for (const int host : places) hosts_of_ranks.push_back(cluster.hosts[host].name);
  cluster.hosts.resize(places.back() + 1);
  std::vector<std::string> methods;
  for (const Method& method : all_methods(common.options)) {
    const auto is_it = [&](const std::string& name) { return name.substr(0, name.find(':')) == method.name; };
    if (!common.names_methods() || !common.options.plugin.empty() || is_it(common.options.method) ||
        std::ranges::any_of(common.methods, is_it)) {
      if (method.algorithm.empty()) methods.push_back(method.name);
    }
  }

  const launch::HostSurvey survey = launch::survey_hosts(cluster, common.options, methods);
  for (const Record& host : survey.records) run.append(host);
  for (const Record& difference : launch::differences_between(survey.records)) {
    run.append(difference);
    fmt::print(stderr, "warning: {}\n", difference.text("message"));
  }
  for (const HostFailure& failure : survey.absent) {
    run.append(Record("host").set("host", failure.host).set("absent", failure.what));
    common.ranks -= static_cast<int>(std::erase(hosts_of_ranks, failure.host));
  }
  cluster = survey.present;
  return survey.absent;
}

void require_hosts(RunFolder& run, CommonFlags common, bool is_elastic) {
  const Cluster all = default_cluster();
  const std::string cause = describe_failures(survey_hosts(run, common));
  if (is_elastic) default_cluster() = all;
  if (is_elastic || cause.empty()) return;
  run.failure("hosts", "", cause);
  run.finish(Status::failed);
  fail(ErrorCode::aborted, "{}", cause);
}

}  // namespace lockstep::cli
