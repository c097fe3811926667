#include "models/training/run.hpp"

#include <algorithm>
#include <cmath>

#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"
#include "models/nn/weights_file.hpp"
#include "models/training/trainer.hpp"

namespace lockstep {
namespace {

std::string time_text(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::ceil(seconds));
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

std::string progress_text(const Record& step) {
  const std::int64_t done = step.integer("step");
  const std::int64_t total = step.integer("steps");
  const double left = step.number("seconds") / static_cast<double>(done) * static_cast<double>(total - done);
  return fmt::format("step {}/{}, loss {:.4f}, {} left", done, total, step.number("loss"), time_text(left));
}

/// Judges the digests that came by the ranks' own path, and so owe nothing to the library under test.
void judge_replicas(const std::vector<std::string>& digests, TrainingResult& result, Record& summary) {
  const auto odd = std::ranges::find_if(digests, [&](const std::string& text) { return text != digests[0]; });
  const bool equal = odd == digests.end();
  summary.set("replicas_equal", equal);
  if (equal) return;
  result.outcome.kind = Outcome::Kind::failed;
  result.outcome.rank = static_cast<int>(odd - digests.begin());
  result.outcome.cause = fmt::format("rank {} ended with the weights digest {}, and rank 0 with {}",
                                     result.outcome.rank, *odd, digests[0]);
}

}  // namespace

std::string default_data() {
  const std::string debian = "/usr/share/datasets/fashion-mnist";
  std::error_code error;
  return std::filesystem::is_directory(debian, error) ? debian : std::string(TrainingConfig::synthetic);
}

Dataset load_training_data(const TrainingConfig& config) {
  if (config.data != TrainingConfig::synthetic) return load_dataset(config.data);
  SyntheticOptions options{.train_samples = config.synthetic_samples};
  if (!config.evaluate) options.test_samples = 0;
  return synthetic_dataset(options);
}

void check_training(const TrainingConfig& config, int ranks) {
  check_config(config);
  const std::uint64_t available = available_memory();
  const Dataset data = load_training_data(config);
  NetworkOptions options = network_options(config, data);
  const Footprint footprint = [&] {
    try {
      return footprint_of(options);
    } catch (const Error& error) {
      fail(error.code(), "cannot train on '{}': {}", config.data, error.what());
    }
  }();
  // The weights, a pass's gradient, the sums and the optimizer's state, at the least.
  const std::uint64_t each = 4 * footprint.parameter_bytes + options.max_samples * footprint.sample_bytes +
                             data.train.pixels.size() + data.test.pixels.size();
  if (each > available / ranks) {
    refuse(
        "{} ranks need at least {} each for {} and its data, and {} is free; use fewer --ranks or a smaller "
        "--micro-batch",
        ranks, format_size(each), config.model, format_size(available));
  }
  if (config.init.empty()) return;
  options.max_samples = 1;
  Network network(options);
  load_weights(network, config.init);
}

bool has_spare_cores(int ranks) { return ranks > 1 && usable_cores() >= 2 * ranks; }

TrainingResult run_training(const TrainingJob& training, const RecordSink& sink) {
  Job job{.command = worker_command("train", to_record(training.config)),
          .ranks = training.ranks,
          .options = training.options,
          .time_limit = training.time_limit};
  std::vector<std::string> digests(training.ranks);
  std::optional<Record> summary;
  job.on_record = [&](int rank, const Record& record) {
    if (record.kind() == "step") {
      sink(record);
      if (training.on_progress) training.on_progress(progress_text(record));
    } else if (record.kind() == "training") {
      digests.at(rank) = record.text("weights_digest");
      if (rank == 0) summary = record;
    }
  };
  TrainingResult result{run_job(job)};
  if (result.outcome.kind != Outcome::Kind::finished) return result;
  if (!summary) fail(ErrorCode::aborted, "rank 0 ended without reporting its weights");
  judge_replicas(digests, result, *summary);
  sink(*summary);
  result.summary = summary;
  return result;
}

std::string describe_training(const Record& summary) {
  std::string line = fmt::format(
      "{} on {}, {} steps on {} ranks over {}: {:.0f} samples/s", summary.text("model"),
      summary.flag("synthetic") ? "synthetic data" : summary.text("data"), summary.integer("steps"),
      summary.integer("ranks"), summary.text("method"), summary.number("samples_per_second"));
  if (summary.has("accuracy"))
    line += fmt::format(", test accuracy {:.2f}%", 100 * summary.number("accuracy"));
  return line + ", weights digest " + summary.text("weights_digest");
}

}  // namespace lockstep
