#include "suites/common/run_records.hpp"

#include <algorithm>

#include "launch/host_records.hpp"

namespace lockstep {

RecordSink RunRecords::sink() {
  return [this](const Record& record) { append(record); };
}

void RunRecords::describe(const Method& method, const Availability& availability) {
  append(Record("method")
             .set("method", method.name)
             .set("available", availability.available)
             .set("reason", availability.reason)
             .set("library", availability.library)
             .set("path", availability.path)
             .set("version", availability.version));
}

void RunRecords::failure(std::string_view stage, std::string_view method, std::string_view message) {
  append(Record("failure").set("stage", stage).set("method", method).set("message", message));
}

void RunRecords::not_tested(std::string_view stage, std::string_view method, std::string_view reason) {
  Record record("not_tested");
  record.set("stage", stage);
  if (!method.empty()) record.set("method", method);
  append(record.set("reason", reason));
}

std::vector<HostFailure> RunRecords::survey_hosts(JobSettings& job,
                                                  const std::function<void(std::string_view)>& warn) {
  Cluster& cluster = job.cluster;
  if (!cluster.needs_agents(job.ranks)) return {};
  cluster.hosts.resize(cluster.place(job.ranks).back() + 1);
  std::vector<std::string> methods;
  for (const Method& method : all_methods(job.options)) {
    const auto is_it = [&](const std::string& name) { return name.substr(0, name.find(':')) == method.name; };
    if (!job.names_methods() || !job.options.plugin.empty() || is_it(job.options.method) ||
        std::ranges::any_of(job.methods, is_it)) {
      if (method.algorithm.empty()) methods.push_back(method.name);
    }
  }

  const launch::HostSurvey survey = launch::survey_hosts(cluster, job.options, methods);
  for (const launch::HostInfo& host : survey.hosts) append(launch::host_record(host));
  for (const Record& difference : launch::differences_between(survey.hosts)) {
    append(difference);
    warn("warning: " + difference.text("message"));
  }
  std::vector<std::string> absent;
  for (const HostFailure& failure : survey.absent) {
    append(Record("host").set("host", failure.host).set("absent", failure.what));
    absent.push_back(failure.host);
  }
  job.ranks = cluster.drop_hosts(absent, job.ranks);
  return survey.absent;
}

}  // namespace lockstep
