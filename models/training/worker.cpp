#include "models/training/worker.hpp"

#include "collectives/launch/worker.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "models/nn/weights_file.hpp"
#include "models/training/history_log.hpp"
#include "models/training/run.hpp"

namespace lockstep {
namespace {

/// Weights that give so many bad batches in a row will never give a good one.
constexpr int most_skips_in_a_row = 10;

struct Totals {
  std::size_t samples = 0;
  double seconds = 0;
  double exposed_seconds = 0;
  double loss = 0;
  StateDigests digests;
};

Record labelled(std::string_view kind, const TrainingConfig& config, const Communicator& comm) {
  Record record(kind);
  record.set("method", comm.method()).set("model", config.model).set("ranks", comm.size());
  return record.set("strategy", config.strategy.name);
}

[[noreturn]] void fail_diverged(const TrainingConfig& config, std::int64_t since) {
  fail(ErrorCode::aborted,
       "training diverged: from step {} on, the loss or the gradient was not finite{}; try a lower --lr",
       since, config.exact ? ", or too large for fixed point" : "");
}

Totals run_steps(Trainer& trainer, Communicator& comm, const Dataset& data, const RecordSink& sink) {
  Totals totals{.digests = trainer.start()};
  std::optional<HistoryLog> log;
  if (!trainer.config().history.empty()) log.emplace(trainer, comm, data.train.size(), totals.digests);
  Record progress = labelled("step", trainer.config(), comm).set("steps", trainer.total_steps());
  const Clock::time_point start = Clock::now();
  for (int skips = 0; trainer.state().steps < trainer.total_steps();) {
    const StepPlan plan = trainer.plan();
    if (log) log->intend(plan);
    StepResult result = trainer.step(plan);
    if (log) log->commit(plan, result);
    totals = {totals.samples + plan.samples, seconds_since(start),
              totals.exposed_seconds + result.exposed_seconds, result.loss, std::move(result.digests)};
    if (comm.rank() == 0) {
      progress.set("step", plan.step).set("epoch", plan.epoch).set("loss", result.loss);
      sink(progress.set("skipped", result.skipped).set("seconds", totals.seconds));
    }
    skips = result.skipped ? skips + 1 : 0;
    if (skips == most_skips_in_a_row || (skips > 0 && plan.step == trainer.total_steps())) {
      fail_diverged(trainer.config(), plan.step - skips + 1);
    }
  }
  if (log) log->finish();
  trainer.check_replicas();
  return totals;
}

/// Not getrusage(), which also counts the program that this process ran before its exec.
std::int64_t peak_memory() {
  const std::string status = read_small_file("/proc/self/status").value_or("");
  const std::string_view field = "VmHWM:";
  const std::size_t place = status.find(field);
  return place == std::string::npos ? 0 : 1024 * std::strtoll(&status[place + field.size()], nullptr, 10);
}

}  // namespace

Record train_to_end(Trainer& trainer, Communicator& comm, const Dataset& data, const RecordSink& sink) {
  const TrainingConfig& config = trainer.config();
  const TrainingState& state = trainer.state();
  const Totals totals = run_steps(trainer, comm, data, sink);

  Record summary = labelled("training", config, comm);
  summary.set("data", data.name).set("synthetic", config.data == TrainingConfig::synthetic);
  summary.set("exact", config.exact)
      .set("steps", state.steps)
      .set("skipped_steps", state.steps - state.updates);
  summary.set("loss", totals.loss).set("weights_digest", digest_text(totals.digests.model()));
  summary.set("samples_per_second", static_cast<double>(totals.samples) / totals.seconds);
  summary.set("exposed_us", 1e6 * totals.exposed_seconds / static_cast<double>(state.steps));
  summary.set("peak_memory_bytes", peak_memory());
  if (config.evaluate && data.test.size() > 0) summary.set("accuracy", trainer.accuracy(data.test));
  if (comm.rank() == 0 && !config.save.empty()) {
    save_weights(state.network, config.save, state.earlier_batches + state.updates);
  }
  return summary.set("settings", to_record(config));
}

void train_worker(const Record& task) {
  const TrainingConfig config = training_config_from(task);
  const Dataset data = load_training_data(config);
  Watchdog watchdog(watchdog_timeout());
  watchdog.stand("joining the other ranks");
  Communicator comm = Communicator::from_environment();
  watchdog.rest();
  Trainer trainer(comm, config, data,
                  [&](std::string_view what) { what.empty() ? watchdog.rest() : watchdog.stand(what); });
  report(train_to_end(trainer, comm, data, report));
  watchdog.stand("leaving the other ranks");
}

}  // namespace lockstep
