#include "cli/support/host_survey.hpp"

#include "launch/host_records.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {

std::vector<HostFailure> survey_hosts(RunFolder& run, CommonFlags& common) {
  Cluster& cluster = common.cluster;
  if (!cluster.needs_agents(common.ranks)) return {};
  cluster.hosts.resize(cluster.place(common.ranks).back() + 1);
  std::vector<std::string> methods;
  for (const Method& method : all_methods(common.options)) {
    const auto is_it = [&](const std::string& name) { return name.substr(0, name.find(':')) == method.name; };
    if (!common.names_methods() || !common.options.plugin.empty() || is_it(common.options.method) ||
        std::ranges::any_of(common.methods, is_it)) {
      if (method.algorithm.empty()) methods.push_back(method.name);
    }
  }

  const launch::HostSurvey survey = launch::survey_hosts(cluster, common.options, methods);
  for (const launch::HostInfo& host : survey.hosts) run.append(launch::host_record(host));
  for (const Record& difference : launch::differences_between(survey.hosts)) {
    run.append(difference);
    fmt::print(stderr, "warning: {}\n", printable(difference.text("message")));
  }
  std::vector<std::string> absent;
  for (const HostFailure& failure : survey.absent) {
    run.append(Record("host").set("host", failure.host).set("absent", failure.what));
    absent.push_back(failure.host);
  }
  common.ranks = cluster.drop_hosts(absent, common.ranks);
  return survey.absent;
}

void require_hosts(RunFolder& run, CommonFlags& common, bool is_elastic) {
  CommonFlags all = common;
  const std::string cause = describe_failures(survey_hosts(run, is_elastic ? all : common));
  if (is_elastic || cause.empty()) return;
  run.failure("hosts", "", cause);
  run.finish(Status::failed);
  fail(ErrorCode::aborted, "{}", cause);
}

}  // namespace lockstep::cli
