#include "suites/drills/training/goodput.hpp"

#include <cmath>
#include <csignal>
#include <filesystem>
#include <utility>

#include "bench/timing/statistics.hpp"
#include "launch/task.hpp"
#include "lib/fail.hpp"
#include "lib/hash.hpp"
#include "models/training/strategy.hpp"
#include "suites/training/throughput.hpp"
#include "suites/training/training_job.hpp"
#include "suites/training/worker.hpp"

namespace lockstep::drill {
namespace {

/// Of the launch that finds out how many steps fit the budget.
constexpr std::int64_t trial_steps = 20;
/// A job with kills is ended after its timeout and so many budgets, and judged on the steps that it has made.
constexpr int most_budgets = 5;

/// A new folder in the system's temporary one, which is removed with all that it holds.
struct ScratchFolder {
  ScratchFolder() {
    if (mkdtemp(path.data()) == nullptr) fail_system("make a folder for checkpoints");
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code error;
    std::filesystem::remove_all(path, error);
  }

  std::string path = std::filesystem::temp_directory_path() / "lockstep-goodput-XXXXXX";
};

/// One training job. It is timed from its first step to its last, so that start-up counts only after a kill.
class GoodputLaunch {
 public:
  /// Zero kills nobody. `round` picks the victims.
  GoodputLaunch(int kills_per_minute, int round) : rate_(kills_per_minute), round_(round) {}

  Outcome run(TrainingJob training, Seconds budget) {
    std::string last_error_line;
    const Seconds timeout = training.method.options.timeout.value_or(default_timeout);
    training.time_limit = timeout + most_budgets * budget;
    // A job does not restart in the last moments before its limit.
    const Deadline nearly_over(*training.time_limit - Seconds(0.2));
    training.adjust = [&](Job& job, const TrainTask& task, const OnTrainReply& take) {
      job.command = worker_command(GoodputTask{task});
      job.on_line = [&](int worker, bool is_error, std::string_view line) {
        if (worker >= 0 && is_error && !line.empty()) last_error_line = line;
      };
      const auto on_reply = [this, &take, ranks = job.ranks](int /*worker*/,
                                                             const TrainTask::Reply& message) {
        take(message);
        if (const auto* step = std::get_if<StepMade>(&message)) note_step(*step, ranks);
      };
      job.on_reply = reply_handler<GoodputTask>(
          on_reply, [this](int /*worker*/, const ProcessId& worker) { workers_.push_back(worker); });
    };
    Outcome outcome = run_training(training).outcome;
    // Too slow to finish is a figure, but only for a job that was still making steps.
    const bool was_lost = outcome.kind == Outcome::Kind::timed_out || outcome.kind == Outcome::Kind::failed;
    if (was_lost && nearly_over.left() < Seconds(0.1) && kills_ > 0 && Clock::now() - latest_ < timeout / 2)
      return {};
    // Kills that come faster than its checkpoints give a figure too.
    if (kills_ > 1 && outcome.cause.starts_with(keeps_failing)) return {};
    if (!outcome.cause.empty() && !last_error_line.empty())
      outcome.cause += "; last said: " + last_error_line;
    return outcome;
  }

  [[nodiscard]] int kills() const { return kills_; }
  [[nodiscard]] double seconds() const { return Seconds(latest_ - first_.value_or(latest_)).count(); }
  [[nodiscard]] double step_seconds() const {
    return seconds() / static_cast<double>(std::max<std::int64_t>(step_ - 1, 1));
  }

 private:
  void note_step(const StepMade& step, int ranks) {
    latest_ = Clock::now();
    if (!first_) first_ = latest_;
    // After a restart it is lower: steps that are made again are no progress.
    step_ = step.step;
    // A generation begins by reporting the last step again, with the ranks that had made it.
    if (std::exchange(generation_, step.generation) != step.generation) return;
    // Until the last victim is replaced, another kill could take the job's only copy of its state.
    if (step.ranks < ranks || step.generation <= struck_generation_) return;
    // In the middle of each interval, so that a job of any length gets its share.
    if (seconds() * rate_ / 60 < kills_ + 0.5) return;
    while (!workers_.empty()) {
      const auto victim =
          workers_.begin() + static_cast<std::ptrdiff_t>(fold(round_, kills_) % workers_.size());
      const bool was_alive = victim->signal(SIGKILL);
      workers_.erase(victim);
      if (!was_alive) continue;
      ++kills_;
      struck_generation_ = step.generation;
      return;
    }
  }

  int rate_;
  int round_;
  int kills_ = 0;
  std::int64_t generation_ = -1;
  std::int64_t struck_generation_ = -1;
  std::vector<ProcessId> workers_;
  std::optional<Clock::time_point> first_;
  Clock::time_point latest_;
  std::int64_t step_ = 0;
};

/// One method's launches, and their figures.
class GoodputRunner {
 public:
  GoodputRunner(const GoodputSweep& sweep, const bench::Comparison& comparison, const MethodVariant& method)
      : sweep_(sweep),
        budget_(comparison.budget / comparison.launches),
        job_{.config = bench::timed_config(sweep.base, 1, comparison.ranks),
             .ranks = comparison.ranks,
             .cluster = comparison.cluster,
             .method = method,
             .elastic = Elasticity{.replace = true}},
        restarts_(!recovers_in_place(job_)),
        launches_(sweep.kills_per_minute.size()) {}

  /// Round 0 only finds out how many steps fit the budget.
  void launch(int round, bench::MethodResult& result) {
    GoodputLaunch undisturbed(0, round);
    if (round == 0) job_.config.steps = trial_steps;
    result.outcome = undisturbed.run(job_, budget_);
    if (result.outcome.kind != Outcome::Kind::finished) return;
    const double step = std::max(undisturbed.step_seconds(), 1e-6);
    job_.config.steps = std::max(trial_steps, static_cast<std::int64_t>(budget_.count() / step));
    for (std::size_t index = 0; index < launches_.size() && round > 0; ++index) {
      const int rate = sweep_.kills_per_minute[index];
      TrainingJob job = job_;
      const ScratchFolder scratch;
      if (restarts_) {
        job.config.recovery.checkpoints = scratch.path;
        // Four between two kills. A job also writes one as it fails, unless rank 0 is the victim.
        job.config.recovery.checkpoint_every = std::max<std::int64_t>(std::llround(60 / step / rate / 4), 1);
      }
      GoodputLaunch disturbed(rate, round);
      result.outcome = disturbed.run(job, budget_);
      if (result.outcome.kind != Outcome::Kind::finished) return;
      if (disturbed.kills() == 0) continue;
      result.cases[index].launches_us.push_back(1e6 * disturbed.step_seconds());
      launches_[index].push_back({disturbed, step});
    }
  }

  void add_figures(bench::MethodResult& result, bool is_interrupted, std::vector<Goodput>& figures) const {
    const auto batch = static_cast<double>(job_.config.batch);
    for (std::size_t index = 0; index < launches_.size(); ++index) {
      if (launches_[index].empty()) {
        if (result.outcome.kind == Outcome::Kind::finished && !is_interrupted)
          result.cases[index].unsupported = "no job lasted until its first kill; raise --time";
        continue;
      }
      Goodput figure{job_.method.name, job_.config.model, job_.ranks, restarts_,
                     sweep_.kills_per_minute[index]};
      std::vector<double> steps;
      for (const auto& [disturbed, step] : launches_[index]) {
        figure.kills += disturbed.kills();
        figure.seconds += disturbed.seconds();
        figure.shares.push_back(step / disturbed.step_seconds());
        steps.push_back(step);
      }
      figure.samples_per_second = 1e6 * batch / result.cases[index].time_us();
      figure.undisturbed_samples_per_second = batch / bench::median(steps);
      figures.push_back(figure);
    }
  }

 private:
  const GoodputSweep& sweep_;
  Seconds budget_;
  TrainingJob job_;
  bool restarts_;
  /// For each case: each launch with kills, and an undisturbed step's seconds just before it.
  std::vector<std::vector<std::pair<GoodputLaunch, double>>> launches_;
};

}  // namespace

void GoodputSweep::validate(const bench::Comparison& comparison) const {
  if (comparison.ranks < 2) refuse("goodput needs a rank to kill and one to survive; raise --ranks");
  const int slowest = std::ranges::min(kills_per_minute);
  if (comparison.budget.count() * slowest < 60 * comparison.launches) {
    refuse("at {} kills a minute, {} a --time of at least {:g} s", slowest,
           comparison.launches == 1 ? "a launch needs" : fmt::format("{} launches need", comparison.launches),
           60.0 * comparison.launches / slowest);
  }
  require_replicated(base.strategy.name, "goodput");
  check_training(bench::timed_config(base, 1, comparison.ranks), comparison.ranks);
}

std::vector<std::string> GoodputSweep::labels() const {
  std::vector<std::string> all;
  all.reserve(kills_per_minute.size());
  for (const int rate : kills_per_minute) all.push_back(fmt::format("{} kills a minute", rate));
  return all;
}

Record Goodput::record() const {
  Record record("goodput");
  record.set("method", method).set("model", model).set("ranks", ranks);
  record.set("recovery", restarts ? "restart" : "in_place").set("kills_per_minute", kills_per_minute);
  record.set("kills", kills).set("seconds", seconds).set("samples_per_second", samples_per_second);
  record.set("undisturbed_samples_per_second", undisturbed_samples_per_second);
  return record.set("share", bench::median(shares)).set("launches_share", shares).set("verified", true);
}

std::string Goodput::row() const {
  const auto [least, most] = std::ranges::minmax(shares);
  return fmt::format("{:>9} {:>7.1f}% {:>10} {:>10.0f} {:>12.0f} {:>6} {:>5.0f}  {}{}", kills_per_minute,
                     100 * bench::median(shares), fmt::format("{:.0f} - {:.0f}%", 100 * least, 100 * most),
                     samples_per_second, undisturbed_samples_per_second, kills, seconds, method,
                     restarts ? ", restarted from a checkpoint" : "");
}

GoodputResults run_goodput(const GoodputSweep& sweep, const bench::Comparison& comparison) {
  GoodputResults results;
  std::vector<GoodputRunner> runners;
  for (const MethodVariant& method : comparison.methods) {
    results.methods.push_back({method.name, {}, std::vector<bench::Series>(sweep.kills_per_minute.size())});
    runners.emplace_back(sweep, comparison, method);
  }
  for (int round = 0; round <= comparison.launches; ++round) {
    bench::run_round(results.methods, round, [&](std::size_t index) {
      if (comparison.on_progress)
        comparison.on_progress(
            fmt::format("{}, {}", results.methods[index].name, comparison.round_text(round)));
      runners[index].launch(round, results.methods[index]);
    });
  }
  for (std::size_t i = 0; i < runners.size(); ++i)
    runners[i].add_figures(results.methods[i], bench::was_interrupted(results.methods), results.figures);
  return results;
}

void goodput_worker(const GoodputTask& task) {
  reply<GoodputTask>(ProcessId::self());
  train_rank(task.training, reply<GoodputTask>);
}

}  // namespace lockstep::drill
