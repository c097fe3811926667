#include "suites/qualify/stages.hpp"

#ifdef LOCKSTEP_HAS_MODELS

#include <fmt/core.h>

#include <map>

#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "suites/qualify/comparisons.hpp"
#include "suites/training/accumulation_sweep.hpp"
#include "suites/training/training_job.hpp"

namespace lockstep::qualify {
namespace {

constexpr Seconds longest_training{600};

TrainingConfig timed_base(const std::string& model, std::size_t micro_batch, int ranks) {
  TrainingConfig config{.model = model, .micro_batch = micro_batch};
  config.strategy.buckets.overlap = has_spare_cores(ranks);
  return config;
}

void time_accumulation(Qualification& qualification) {
  const bench::Comparison comparison = comparison_of(qualification, Seconds(0.5), Seconds(8));
  const bench::AccumulationSweep sweep{.base = timed_base("mlp", 32, comparison.ranks),
                                       .passes = {1, 4, 16},
                                       .bucket_bytes = {BucketConfig().bytes}};
  const bench::AccumulationResult result = bench::run_accumulation(sweep, comparison);
  result.write_records(qualification.run.sink());
  // The last is the same work with no communication, which has a row only if something went wrong.
  const bool has_baseline = result.methods.back().cases.back().has_figure();
  const auto methods = std::span(result.methods).first(result.methods.size() - (has_baseline ? 1 : 0));
  add_rows(qualification, methods, result.labels(), [&](std::size_t index) {
    const std::vector<bench::Series>& cases = methods[index].cases;
    return fmt::format("mlp makes {:.0f} samples/s with {} pass a step, and {:.0f} with {}",
                       samples_per_second(cases.front(), result.configs.front()), sweep.passes.front(),
                       samples_per_second(cases.back(), result.configs.back()), sweep.passes.back());
  });
  qualification.interrupted = bench::was_interrupted(result.methods);
}

void time_models(Qualification& qualification) {
  const bench::Comparison comparison = comparison_of(qualification, Seconds(2), Seconds(15));
  const int ranks = comparison.ranks;
  const std::vector configs{bench::timed_config(timed_base("mlp", 64, ranks), 1, ranks),
                            bench::timed_config(timed_base("resnet20", 16, ranks), 1, ranks)};
  const std::vector<bench::MethodResult> methods = bench::time_training(comparison, configs);
  for (const bench::MethodResult& method : methods) {
    for (std::size_t index = 0; index < configs.size(); ++index) {
      const bench::Series& series = method.cases[index];
      if (!series.has_figure()) continue;
      Record record = bench::throughput_record("training", method, index, configs[index], ranks);
      record.set("purpose", "throughput").set("synthetic", true);
      record.set("steps", series.iterations / std::ssize(series.launches_us));
      qualification.run.append(record.set("weights_digest", series.digest).set("replicas_equal", true));
    }
  }
  add_rows(qualification, methods, {"mlp", "resnet20"}, [&](std::size_t index) {
    const std::vector<bench::Series>& cases = methods[index].cases;
    return fmt::format("mlp makes {:.0f} samples/s, and resnet20 {:.0f}",
                       samples_per_second(cases[0], configs[0]), samples_per_second(cases[1], configs[1]));
  });
}

TrainingJob job_of(const Qualification& qualification, const TrainingConfig& config,
                   const Candidate& method) {
  const JobSettings& job = qualification.settings.job;
  return {.config = config,
          .ranks = job.ranks,
          .cluster = job.cluster,
          .method = method,
          .time_limit = longest_training,
          .on_progress = [&](std::string_view line) {
            qualification.show(fmt::format("{}: {}", method.name, line));
          }};
}

/// Of one process on the first host, which settles a tie, and judges a method that has no other beside it.
std::string digest_alone(const Qualification& qualification, const TrainingConfig& config) {
  TrainingJob job = job_of(qualification, config, {{"shm", {.method = "shm"}}});
  job.ranks = 1;
  job.on_progress = [](std::string_view) {};
  const auto [outcome, summary] = run_training(job);
  if (!summary) fail(ErrorCode::aborted, "the exact run of one process fails: {}", outcome.cause);
  return summary->weights_digest;
}

/// Sums in fixed point do not depend on their order, so a method that ends with other weights is wrong.
void hold_to_one_digest(Qualification& qualification) {
  const std::size_t batch = 4 * static_cast<std::size_t>(qualification.settings.job.ranks);
  const TrainingConfig config{.model = "resnet20",
                              .synthetic_samples = 4 * batch,
                              .epochs = 1,
                              .batch = batch,
                              .micro_batch = 2,
                              .exact = true,
                              .evaluate = false};
  std::map<std::string, std::vector<std::string>> by_digest;
  qualification.attempt_each_method([&](Qualification& /*same*/, const Candidate& method) {
    const auto [outcome, summary] = run_training(job_of(qualification, config, method));
    if (summary) qualification.run.append(training_record(*summary).set("purpose", "exact"));
    if (!summary || outcome.kind != Outcome::Kind::finished)
      return qualification.add_outcome(method.name, outcome, "");
    by_digest[summary->weights_digest].push_back(method.name);
  });
  std::size_t methods = 0;
  for (const auto& [digest, names] : by_digest) methods += names.size();
  const auto is_of_most = [&](const auto& entry) { return methods > 1 && 2 * entry.second.size() > methods; };
  const auto most = std::ranges::find_if(by_digest, is_of_most);
  if (by_digest.empty() || qualification.is_interrupted()) return;
  const std::string right = most != by_digest.end() ? most->first : digest_alone(qualification, config);
  for (const auto& [digest, names] : by_digest) {
    const std::string text = fmt::format("an exact resnet20 ends with the digest {}", digest);
    if (digest == right) {
      qualification.pass("", fmt::format("{} on {}", text, join(names, ", ")));
      continue;
    }
    const std::string message = fmt::format("{}, which is not that of {}", text,
                                            most != by_digest.end() ? "most methods" : "one process");
    for (const std::string& name : names) {
      Record failure = Record("failure").set("stage", "train").set("method", name);
      qualification.run.append(failure.set("message", message).set("cause", "wrong_value"));
      qualification.fail(name, message);
    }
  }
}

TrainingConfig config_for_accuracy(const Settings& settings) {
  TrainingConfig config{.data = settings.data.empty() ? default_data() : settings.data};
  config.micro_batch = default_micro_batch(config, settings.job.ranks);
  return config;
}

void train_to_accuracy(Qualification& qualification, const Candidate& method) {
  const TrainingJob training = job_of(qualification, config_for_accuracy(qualification.settings), method);
  const TrainingResult result = run_training(training, [&](Record record) {
    qualification.run.append(record.kind() == "training" ? record.set("purpose", "accuracy") : record);
  });
  qualification.add_outcome(method.name, result.outcome,
                            result.summary ? describe_training(*result.summary) : "");
}

}  // namespace

void check_training_data(const Settings& settings) {
  check_training(config_for_accuracy(settings), settings.job.ranks);
}

void accumulation_stage(Qualification& qualification) {
  qualification.attempt("", [&] { time_accumulation(qualification); });
}

void train_stage(Qualification& qualification) {
  qualification.attempt("", [&] { time_models(qualification); });
  qualification.attempt("", [&] { hold_to_one_digest(qualification); });
  const Candidate& first = qualification.methods.front();
  qualification.attempt(first.name, [&] { train_to_accuracy(qualification, first); });
}

}  // namespace lockstep::qualify

#else

#include "lib/fail.hpp"

namespace lockstep::qualify {

constexpr const char* no_models = "this build has no models: install oneDNN (libdnnl-dev), then build again";

void check_training_data(const Settings& settings) {
  if (!settings.data.empty()) refuse("--data: {}", no_models);
}

void accumulation_stage(Qualification& qualification) { qualification.skip("", no_models); }
void train_stage(Qualification& qualification) { qualification.skip("", no_models); }

}  // namespace lockstep::qualify

#endif
