#include "suites/common/run_records.hpp"

#include <algorithm>

#include "launch/host_records.hpp"
#include "lib/results/secrets.hpp"

namespace lockstep {

RecordSink RunRecords::sink() {
  return [this](const Record& record) { append(record); };
}

void RunRecords::describe(const Candidate& candidate) {
  const Availability& library = candidate.library;
  Record record("method");
  record.set("method", candidate.name).set("base_method", candidate.method.name);
  record.set("available", library.available).set("reason", library.reason);
  record.set("library", library.library).set("path", library.path).set("version", library.version);
  JsonObject variables;
  for (const auto& [name, value] : candidate.variables)
    variables.set(name, is_secret_name(name) ? "…" : value);
  if (!candidate.variables.empty()) record.set("variables", variables);
  append(record);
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
  for (const Candidate& chosen : job.chosen_methods()) {
    // The survey loads one library of each engine.
    const bool is_usual = chosen.options.library == job.options.library;
    if (is_usual && std::ranges::count(methods, chosen.method.engine) == 0)
      methods.push_back(chosen.method.engine);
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
