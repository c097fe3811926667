#include "suites/qualify/qualification.hpp"

#ifdef LOCKSTEP_HAS_MODELS

#include <fmt/core.h>

#include "suites/training/run.hpp"

namespace lockstep::cli {
namespace {

constexpr Seconds longest_training{600};

TrainingConfig config_for(const QualifySettings& settings) {
  TrainingConfig config{.data = settings.data.empty() ? default_data() : settings.data};
  config.micro_batch = default_micro_batch(config, settings.common.ranks);
  return config;
}

void train(Qualification& qualification, const Method& method) {
  const CommonFlags& common = qualification.settings.common;
  const TrainingJob job{.config = config_for(qualification.settings),
                        .ranks = common.ranks,
                        .cluster = common.cluster,
                        .options = common.options_for(method),
                        .time_limit = longest_training,
                        .on_progress = [&](std::string_view line) {
                          qualification.progress.show(fmt::format("train {}: {}", method.name, line));
                        }};
  const TrainingResult result = run_training(job, qualification.run.sink());
  if (result.outcome.kind == Outcome::Kind::finished) {
    qualification.pass("train", method.name, describe_training(*result.summary));
  } else if (result.outcome.kind == Outcome::Kind::unavailable) {
    qualification.skip("train", method.name, result.outcome.cause);
  } else {
    qualification.break_down("train", method.name, result.outcome.cause);
  }
  if (result.outcome.kind == Outcome::Kind::interrupted) qualification.interrupted = true;
}

}  // namespace

void vet_training(const QualifySettings& settings) {
  check_training(config_for(settings), settings.common.ranks);
}

void train_stage(Qualification& qualification) {
  const Method& method = qualification.methods.front();
  qualification.attempt("train", method.name, [&] { train(qualification, method); });
}

}  // namespace lockstep::cli

#else

#include "lib/fail.hpp"

namespace lockstep::cli {

constexpr std::string_view no_models =
    "this build has no models: install oneDNN (libdnnl-dev), then build again";

void vet_training(const QualifySettings& settings) {
  if (!settings.data.empty()) refuse("--data: {}", no_models);
}

void train_stage(Qualification& qualification) { qualification.skip("train", "", no_models); }

}  // namespace lockstep::cli

#endif
