#include <algorithm>

#include "launch/hosts/gpus.hpp"
#include "lib/fail.hpp"
#include "suites/common/rejected_hosts.hpp"
#include "suites/qualify/stages.hpp"

namespace lockstep::qualify {
namespace {

std::vector<links::HostResult> judge_hosts(Qualification& qualification, const links::Settings& settings) {
  const std::string& method = settings.method.name;
  links::Result result;
  try {
    result = links::check_links(settings, qualification.run.sink());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    qualification.skip(method, error.what());
    return {};
  }
  qualification.interrupted = result.interrupted;
  if (result.interrupted) return {};
  if (result.faults.empty()) {
    qualification.pass(method, result.summary);
  } else {
    qualification.fail(method, result.summary + list_faults(result, "\n    "));
  }
  if (!result.has_judged_speed) qualification.skip(method, std::string(too_few_pairs));
  return result.hosts;
}

/// Takes the rejected hosts and their ranks out of the later stages. If that is all of them, the method may
/// be at fault, and the checks should see it on those that still run.
void drop_rejected(Qualification& qualification, const std::vector<links::HostResult>& judged) {
  const std::vector<HostSlots>& hosts = qualification.settings.job.cluster.hosts;
  const bool is_any_left = !std::ranges::all_of(judged, links::is_rejected, &links::HostResult::verdict);
  std::vector<std::string> names;
  for (const links::HostResult& host : judged) {
    if (!(is_any_left ? is_rejected(host.verdict) : is_down(host.verdict))) continue;
    if (std::ranges::count(hosts, host.name, &HostSlots::name) > 0) names.push_back(host.name);
  }
  qualification.drop_hosts(names);
}

/// The first method that can carry the messages, and any on GPUs: all the others use the same sockets.
std::vector<Candidate> methods_for_links(const Qualification& qualification) {
  std::vector<Candidate> chosen;
  for (const Candidate& one : qualification.methods) {
    if ((chosen.empty() || one.method.traits.needs_gpus) && one.library.launcher.empty())
      chosen.push_back(one);
  }
  if (chosen.empty() && !qualification.methods.empty())
    chosen.push_back({qualification.settings.job.variant_of("tcp")});
  return chosen;
}

}  // namespace

void links_stage(Qualification& qualification) {
  const JobSettings& job = qualification.settings.job;
  const std::vector<HostFailure>& absent = qualification.absent_hosts;
  const bool has_several = job.cluster.spreads(job.ranks) || !absent.empty();
  std::set<std::string>& rejected = qualification.rejected_hosts;
  if (!has_several) return;
  const std::vector<Candidate> methods = methods_for_links(qualification);
  for (const Candidate& method : methods) {
    const bool is_first = &method == &methods.front();
    if (!is_first && !job.cluster.spreads(job.ranks)) continue;
    qualification.attempt(method.name, [&] {
      const std::vector<links::HostResult> judged =
          judge_hosts(qualification, {.method = method,
                                      .cluster = job.cluster,
                                      .absent = is_first ? absent : std::vector<HostFailure>(),
                                      .gpus = gpus_per_host(method.library),
                                      .on_progress = qualification.callbacks.on_progress});
      for (const links::HostResult& host : judged) {
        if (is_rejected(host.verdict)) rejected.insert(host.name);
      }
      drop_rejected(qualification, judged);
    });
  }
}

void rejected_hosts_stage(Qualification& qualification) {
  std::set<std::string>& rejected = qualification.rejected_hosts;
  for (const HostFailure& failure : qualification.absent_hosts) rejected.insert(failure.host);
  const JobSettings& job = qualification.settings.job;
  if (qualification.is_interrupted() || (rejected.empty() && !job.cluster.spreads(job.ranks))) return;
  const std::string advice = write_rejected_hosts(qualification.run.folder(), rejected);
  if (!advice.empty()) qualification.callbacks.on_advice(advice);
}

}  // namespace lockstep::qualify
