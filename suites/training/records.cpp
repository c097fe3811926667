#include "suites/training/records.hpp"

#include <filesystem>

namespace lockstep {

Record step_record(const StepMade& step, const TrainingConfig& config) {
  Record record("step");
  record.set("method", step.method).set("model", config.model).set("ranks", step.ranks);
  record.set("strategy", config.strategy.name).set("generation", step.generation);
  record.set("steps", step.total_steps).set("step", step.step).set("epoch", step.epoch);
  record.set("samples", step.samples).set("loss", step.loss).set("skipped", step.skipped);
  return record.set("seconds", step.seconds);
}

Record checkpoint_record(const CheckpointWrite& write, const TrainingConfig& config) {
  const std::filesystem::path folder = config.recovery.checkpoints;
  Record record("checkpoint");
  record.set("step", write.step).set("generation", write.generation);
  write.error ? record.set("error", *write.error) : record.set("path", (folder / write.file).string());
  return record.set("write_ms", 1000 * write.seconds);
}

Record reset_record(const GenerationStart& start, const ResetTimes& times, bool restarted) {
  Record record("reset");
  record.set("method", start.method).set("generation", start.generation).set("step", start.steps);
  record.set("ranks_after", start.ranks).set("ranks_before", times.ranks_before);
  record.set("recovery", restarted ? "restart" : "in_place")
      .set("recovery_ms", 1000 * times.recovery.count());
  if (times.detect) record.set("detect_ms", 1000 * times.detect->count());
  record.set("reform_ms", 1000 * times.reform.count());
  if (times.transfer) record.set("transfer_ms", 1000 * times.transfer->count());
  return record;
}

Record rank_summary_record(const RankSummary& summary, const TrainingConfig& config) {
  Record record("training");
  record.set("method", summary.method).set("model", config.model).set("ranks", summary.ranks);
  record.set("strategy", config.strategy.name).set("generation", summary.generation);
  record.set("data", summary.data).set("synthetic", config.data == TrainingConfig::synthetic);
  record.set("exact", config.exact).set("steps", summary.steps).set("loss", summary.loss);
  record.set("skipped_steps", summary.skipped_steps).set("weights_digest", summary.weights_digest);
  record.set("exposed_us", summary.exposed_us).set("peak_memory_bytes", summary.peak_memory_bytes);
  if (summary.accuracy) record.set("accuracy", *summary.accuracy);
  return record.set("settings", all_settings(config)).set("rank", summary.rank);
}

Record training_record(const TrainingSummary& summary) {
  return rank_summary_record(summary, summary.config)
      .set("samples_per_second", summary.samples_per_second)
      .set("replicas_equal", summary.replicas_equal);
}

}  // namespace lockstep
