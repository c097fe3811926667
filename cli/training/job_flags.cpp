#include "cli/training/job_flags.hpp"

#include "models/nn/network.hpp"
#include "models/training/strategy.hpp"

namespace lockstep::cli {

void TrainingJobFlags::add(Flags& flags) {
  common.add_job(flags);
  common.add_method(flags);
  common.add_plugin(flags);
  common.add_out(flags);
  flags.choice("--model", job.config.model, model_names(), "The network");
  flags.toggle("--exact", job.config.exact, "Add in fixed point: the same weights for any ranks and method");
  flags.choice("--strategy", job.config.strategy.name, strategy_names(), "How ranks combine their gradients");
  flags.choice("--overlap", overlap, {"auto", "on", "off"},
               "Send buckets during the backward pass; auto does if each rank has two cores");
}

void TrainingJobFlags::resolve() {
  job.ranks = common.ranks;
  job.cluster = common.cluster;
  job.options = common.options;
  if (job.options.method.empty() && job.options.plugin.empty()) job.options.method = common.default_method();
  job.config.strategy.buckets.overlap = overlap == "auto" ? has_spare_cores(job.ranks) : overlap == "on";
  method = find_method(job.options);
}

Availability TrainingJobFlags::require_method() const {
  Availability found = probe_for_job(method, job.options, job.ranks, job.cluster);
  require_available(method.name, found);
  return found;
}

Status TrainingJobFlags::finish(const Outcome& outcome, std::string_view stage, RunFolder& run,
                                Progress& progress) const {
  if (outcome.kind != Outcome::Kind::finished) {
    run.failure(stage, method.name, outcome.cause);
    progress.warn("lockstep: " + outcome.cause);
  }
  progress.print("Results are in " + run.folder());
  return run.finish(status_of(outcome), outcome.kind == Outcome::Kind::interrupted);
}

}  // namespace lockstep::cli
