#include "suites/qualify/stages.hpp"

#ifdef LOCKSTEP_HAS_MODELS

#include <fmt/core.h>

#include "suites/training/training_job.hpp"

namespace lockstep::qualify {
namespace {

constexpr Seconds longest_training{600};

TrainingConfig config_for(const Settings& settings) {
  TrainingConfig config{.data = settings.data.empty() ? default_data() : settings.data};
  config.micro_batch = default_micro_batch(config, settings.job.ranks);
  return config;
}

void train(Qualification& qualification, const Method& method) {
  const JobSettings& job = qualification.settings.job;
  const TrainingJob training{
      .config = config_for(qualification.settings),
      .ranks = job.ranks,
      .cluster = job.cluster,
      .options = job.options_for(method),
      .time_limit = longest_training,
      .on_progress = [&](std::string_view line) {
        qualification.callbacks.on_progress(fmt::format("train {}: {}", method.name, line));
      }};
  const TrainingResult result = run_training(training, qualification.run.sink());
  qualification.add_outcome(method.name, result.outcome,
                            result.summary ? describe_training(*result.summary) : "");
}

}  // namespace

void check_training_data(const Settings& settings) {
  check_training(config_for(settings), settings.job.ranks);
}

void train_stage(Qualification& qualification) {
  const Method& method = qualification.methods.front();
  qualification.attempt(method.name, [&] { train(qualification, method); });
}

}  // namespace lockstep::qualify

#else

#include "lib/fail.hpp"

namespace lockstep::qualify {

constexpr const char* no_models = "this build has no models: install oneDNN (libdnnl-dev), then build again";

void check_training_data(const Settings& settings) {
  if (!settings.data.empty()) refuse("--data: {}", no_models);
}

void train_stage(Qualification& qualification) { qualification.skip("", no_models); }

}  // namespace lockstep::qualify

#endif
