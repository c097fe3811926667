#include <fmt/core.h>

#include "cli/support/host_survey.hpp"
#include "cli/support/rejected_hosts.hpp"
#include "lib/fail.hpp"
#include "suites/qualify/qualification.hpp"

namespace lockstep::cli {
namespace {

std::vector<links::HostResult> judge_hosts(Qualification& qualification, const links::Settings& settings) {
  const std::string& method = settings.options.method;
  links::Result result;
  try {
    result = links::check_links(settings, qualification.run.sink());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    qualification.skip("links", method, error.what());
    return {};
  }
  qualification.interrupted = result.interrupted;
  if (result.interrupted) return {};
  if (result.faults.empty()) {
    qualification.pass("links", method, result.summary);
  } else {
    qualification.fail("links", method, result.summary + list_faults(result, "\n    "));
  }
  if (!result.has_judged_speed) qualification.skip("links", method, too_few_pairs);
  return result.hosts;
}

/// Takes the rejected hosts and their ranks out of the later stages. If that is all of them, the method may
/// be at fault, and the checks should see it on those that still run.
void leave_out(const std::vector<links::HostResult>& nodes, Qualification& qualification,
               CommonFlags& common) {
  const bool is_any_left = !std::ranges::all_of(nodes, links::is_rejected, &links::HostResult::verdict);
  std::vector<std::string> names;
  for (const links::HostResult& node : nodes) {
    if (!(is_any_left ? is_rejected(node.verdict) : is_down(node.verdict))) continue;
    if (std::ranges::count(common.cluster.hosts, node.name, &HostSlots::name) > 0) names.push_back(node.name);
  }
  common.ranks = common.cluster.drop_hosts(names, common.ranks);
  if (!names.empty()) qualification.go_on_without(names);
}

/// The first method that can carry the messages, and nccl: all the others use the same sockets.
std::vector<Method> carriers(const Qualification& qualification) {
  std::vector<Method> chosen;
  for (const Method& method : qualification.methods) {
    if (!chosen.empty() && method.name != "nccl") continue;
    if (probe(method, qualification.settings.common.options_for(method)).launcher.empty())
      chosen.push_back(method);
  }
  if (chosen.empty() && !qualification.methods.empty()) chosen.push_back(find_method({.method = "tcp"}));
  return chosen;
}

}  // namespace

void links_stage(Qualification& qualification, const std::vector<HostFailure>& absent, CommonFlags& common) {
  const bool has_several = common.cluster.spreads(common.ranks) || !absent.empty();
  std::set<std::string>& rejected = qualification.rejected_hosts;
  if (!has_several && rejected.empty()) return;
  for (const HostFailure& failure : absent) rejected.insert(failure.host);
  const std::vector<Method> methods = has_several ? carriers(qualification) : std::vector<Method>();
  for (const Method& method : methods) {
    const bool is_first = &method == &methods.front();
    if (!is_first && !common.cluster.spreads(common.ranks)) continue;
    qualification.attempt("links", method.name, [&] {
      const std::vector<links::HostResult> nodes =
          judge_hosts(qualification,
                      {.options = qualification.settings.common.options_for(method),
                       .cluster = common.cluster,
                       .absent = is_first ? absent : std::vector<HostFailure>(),
                       .on_progress = [&](const std::string& text) { qualification.progress.show(text); }});
      for (const links::HostResult& node : nodes) {
        if (is_rejected(node.verdict)) rejected.insert(node.name);
      }
      leave_out(nodes, qualification, common);
    });
  }
  if (qualification.interrupted) return;
  const std::string advice = write_rejected_hosts(qualification.run.folder(), rejected);
  if (!advice.empty()) qualification.progress.print("    " + advice);
}

}  // namespace lockstep::cli
