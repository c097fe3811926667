#include "bench/timing/comparison.hpp"

#include <fmt/core.h>

#include "launch/process/pinning.hpp"

namespace lockstep::bench {
namespace {

constexpr std::int64_t fewest_iterations = 3;
constexpr std::int64_t most_iterations = 999'999;

/// A method, from launch to launch. The launcher sets the iterations, so that ranks need not agree on
/// them through the library under test.
class MethodRunner {
 public:
  MethodRunner(const Comparison& comparison, const MethodVariant& method, std::size_t cases)
      : result{.name = method.name, .cases = std::vector<Series>(cases)},
        comparison_(comparison),
        method_(method),
        iterations_(cases, comparison.iterations > 0 ? comparison.iterations : fewest_iterations) {}

  /// Round 0 only finds out how many iterations fit the budget.
  void launch(std::string_view worker, Record task, int round) {
    task.set("iterations", iterations_)
        .set("warmups", comparison_.warmups)
        .set("launched", Clock::now().time_since_epoch().count())
        .set("timeout", method_.options.timeout.value_or(default_timeout).count());
    std::vector<std::vector<std::optional<Measurement>>> reports(iterations_.size());
    Job job{.command = worker_command(worker, task),
            .ranks = comparison_.ranks,
            .options = method_.options,
            .variables = method_.variables,
            .pin = comparison_.pins(method_),
            .cluster = comparison_.cluster};
    job.on_record = [&](int rank, const Record& record) {
      const auto index = static_cast<std::size_t>(record.integer("case"));
      reports.at(index).resize(comparison_.ranks);
      reports[index].at(rank) = Measurement::from(record);
      note_problems(result.cases[index], rank, *reports[index][rank]);
      if (rank == 0) show(round, record.text("position"));
    };
    show(round, "starting");
    result.outcome = run_job(job);
    for (std::size_t index = 0; index < reports.size(); ++index) add(index, reports[index], round > 0);
  }

  MethodResult result;

 private:
  void show(int round, const std::string& position) const {
    if (!comparison_.on_progress) return;
    const std::string launch =
        round == 0 ? "trial launch" : fmt::format("launch {} of {}", round, comparison_.launches);
    comparison_.on_progress(fmt::format("{}, {}: {}", method_.name, launch, position));
  }

  static void note_problems(Series& series, int rank, const Measurement& measurement) {
    series.wrong.add({measurement.wrong.count, fmt::format("rank {}: {}", rank, measurement.wrong.first)});
    series.on_device = measurement.on_device;
    if (!measurement.unsupported.empty()) series.unsupported = measurement.unsupported;
  }

  void add(std::size_t index, const std::vector<std::optional<Measurement>>& ranks, bool counts) {
    Series& series = result.cases[index];
    const bool whole = !ranks.empty() && std::find(ranks.begin(), ranks.end(), std::nullopt) == ranks.end();
    if (!whole || !series.unsupported.empty()) return;
    if (counts) {
      std::vector<double> medians;
      double p99 = 0;
      series.ranks_us.resize(ranks.size());
      for (const auto& measurement : ranks) {
        series.ranks_us[medians.size()].push_back(measurement->median_us);
        medians.push_back(measurement->median_us);
        p99 = std::max(p99, measurement->p99_us);
      }
      series.launches_us.push_back(combine(medians, comparison_.average));
      series.p99s_us.push_back(p99);
      series.iterations += iterations_[index];
    }
    if (comparison_.iterations > 0) return;
    const double fitting = comparison_.budget.count() * 1e6 / comparison_.launches / ranks.front()->wall_us;
    iterations_[index] =
        static_cast<std::int64_t>(std::clamp<double>(fitting, fewest_iterations, most_iterations));
  }

  const Comparison& comparison_;
  const MethodVariant& method_;
  std::vector<std::int64_t> iterations_;
};

/// False if it was interrupted.
bool run_round(std::vector<MethodRunner>& entries, std::string_view worker, const Record& task, int round) {
  for (std::size_t turn = 0; turn < entries.size(); ++turn) {
    // Each round starts one further on, so that a slow drift of the machine favours nobody.
    MethodRunner& entry = entries[(turn + round) % entries.size()];
    if (entry.result.outcome.kind != Outcome::Kind::finished) continue;
    entry.launch(worker, task, round);
    if (entry.result.outcome.kind == Outcome::Kind::interrupted) return false;
  }
  return true;
}

}  // namespace

bool Comparison::pins(const MethodVariant& method) const {
  return pin && launch::gains_from_pinning(find_method(method.options));
}

bool was_interrupted(std::span<const MethodResult> results) {
  return std::any_of(results.begin(), results.end(), [](const MethodResult& result) {
    return result.outcome.kind == Outcome::Kind::interrupted;
  });
}

std::vector<MethodResult> run_comparison(const Comparison& comparison, std::string_view worker,
                                         const Record& task, std::size_t cases) {
  const Deadline deadline(comparison.time_limit.value_or(Deadline::longest));
  std::vector<MethodRunner> entries;
  for (const MethodVariant& method : comparison.methods) entries.emplace_back(comparison, method, cases);
  for (int round = comparison.iterations > 0 ? 1 : 0; round <= comparison.launches; ++round) {
    if ((round > 1 && deadline.passed()) || !run_round(entries, worker, task, round)) break;
  }
  std::vector<MethodResult> results;
  for (MethodRunner& entry : entries) results.push_back(std::move(entry.result));
  return results;
}

}  // namespace lockstep::bench
