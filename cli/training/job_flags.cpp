#include "cli/training/job_flags.hpp"

#include "models/nn/network.hpp"
#include "models/training/strategy.hpp"

namespace lockstep::cli {

void add_model_flags(Flags& flags, TrainingConfig& config, const JobSettings& job) {
  const auto overlap = std::make_shared<std::string>("auto");
  flags.choice("--model", config.model, model_names(), "The network");
  flags.toggle("--exact", config.exact, "Add in fixed point: the same weights for any ranks and method");
  flags.choice("--strategy", config.strategy.name, strategy_names(), "How ranks combine their gradients");
  flags.choice("--overlap", *overlap, {"auto", "on", "off"},
               "Send buckets during the backward pass; auto does if each rank has two cores");
  flags.after_parsing([overlap, &config, &job] {
    config.strategy.buckets.overlap = *overlap == "auto" ? has_spare_cores(job.ranks) : *overlap == "on";
  });
}

void TrainingJobFlags::add(Flags& flags) {
  common.add_job(flags);
  common.add_method(flags);
  common.add_plugin(flags);
  common.add_out(flags);
  add_model_flags(flags, job.config, common);
}

void TrainingJobFlags::resolve() {
  if (!common.names_methods()) common.options.method = common.default_method();
  method = common.chosen_methods().front();
  job.ranks = common.ranks;
  job.cluster = common.cluster;
  job.method = method;
}

void TrainingJobFlags::require_method() {
  method = common.probed({method}).front();
  method.require_if_named();
}

Status TrainingJobFlags::finish(const Outcome& outcome, RunFolder& run, Progress& progress) const {
  if (outcome.kind != Outcome::Kind::finished) {
    run.failure("train", method.name, outcome.cause);
    progress.warn("lockstep: " + outcome.cause);
  }
  progress.print("Results are in " + run.folder());
  return run.finish(status_of(outcome), outcome.kind == Outcome::Kind::interrupted);
}

}  // namespace lockstep::cli
