#include "suites/qualify/comparisons.hpp"

#include "bench/timing/problems.hpp"

namespace lockstep::qualify {

bench::Comparison comparison_of(const Qualification& qualification, Seconds budget, Seconds time_for_each) {
  const JobSettings& job = qualification.settings.job;
  bench::Comparison comparison{.ranks = job.ranks, .cluster = job.cluster, .launches = 5, .budget = budget};
  comparison.methods.assign(qualification.methods.begin(), qualification.methods.end());
  comparison.time_limit = time_for_each * comparison.methods.size();
  comparison.on_progress = [&qualification](const std::string& text) { qualification.show(text); };
  return comparison;
}

void add_rows(Qualification& qualification, std::span<const bench::MethodResult> methods,
              const std::vector<std::string>& labels, FunctionRef<std::string(std::size_t method)> summary) {
  qualification.interrupted = bench::was_interrupted(methods);
  for (std::size_t index = 0; index < methods.size(); ++index) {
    const bench::MethodResult& method = methods[index];
    const bench::Problems problems = problems_of(method, labels);
    for (const std::string& reason : problems.left_out) qualification.skip(method.name, reason);
    for (const std::string& failure : problems.failures) qualification.fail_and_record(method.name, failure);
    if (problems.failures.empty() && method.cases.front().has_figure() && method.cases.back().has_figure())
      qualification.pass(method.name, summary(index));
  }
}

}  // namespace lockstep::qualify
