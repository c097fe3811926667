#include "suites/sync/weight_sync.hpp"

#ifdef LOCKSTEP_HAS_MODELS

#include <fmt/core.h>

#include <algorithm>

#include "models/training/trainer/step_loop.hpp"

namespace lockstep {
namespace {

/// Two epochs. A full step has two passes on each rank, the last of them short. An epoch's last step has one
/// pass, on rank 0 alone.
TrainingConfig config_for(int ranks, bool exact) {
  const auto batch = static_cast<std::size_t>(8 * ranks - 1);
  return {.model = "lenet",
          .synthetic_samples = 2 * batch + 3,
          .epochs = 2,
          .batch = batch,
          .micro_batch = 4,
          .exact = exact,
          .evaluate = false,
          .schedule = {.name = "cosine"},
          .strategy = {.buckets = {.bytes = 16 << 10, .overlap = false}}};
}

std::string mode_folder(const std::string& folder, bool exact, std::string_view who) {
  return fmt::format("{}/{}-{}", folder, exact ? "exact" : "float", who);
}

/// The trainer's own check of the replicas uses the method under test, so the auditor's stands in for it.
class AuditedTrainer : public Trainer {
 public:
  using Trainer::Trainer;
  void check_replicas() override {}
};

void train(Communicator& comm, TrainingConfig config, const std::string& history) {
  config.history = history;
  const Dataset data = load_training_data(config);
  AuditedTrainer trainer(comm, config, data);
  train_to_end(trainer, comm, data);
}

SyncVerdict verdict_on(const audit::Report& report, bool exact) {
  SyncVerdict result{{.message = exact ? "lenet's replicas stayed equal, with the same bits as one process"
                                       : "lenet's replicas stayed equal, and followed one process"}};
  if (!report.passed()) {
    result = {*std::ranges::find(report.verdicts, report.status(), &audit::Verdict::status), report.folder};
  }
  result.verdict.check = exact ? "weight_sync_exact" : "weight_sync";
  return result;
}

}  // namespace

void train_for_weight_sync(Communicator& comm, const std::string& folder) {
  for (const bool exact : {false, true}) {
    train(comm, config_for(comm.size(), exact), mode_folder(folder, exact, "ranks"));
  }
}

std::vector<SyncVerdict> judge_weight_sync(int ranks, const std::string& folder) {
  Communicator alone(0, 1, Store::in_memory(), {.method = "shm"});
  std::vector<SyncVerdict> verdicts;
  for (const bool exact : {false, true}) {
    const std::string reference = mode_folder(folder, exact, "alone");
    train(alone, config_for(ranks, exact), reference);
    verdicts.push_back(
        verdict_on(audit::audit_job(mode_folder(folder, exact, "ranks"), {.reference = reference}), exact));
  }
  return verdicts;
}

}  // namespace lockstep

#else

namespace lockstep {

void train_for_weight_sync(Communicator& /*comm*/, const std::string& /*folder*/) {}
std::vector<SyncVerdict> judge_weight_sync(int /*ranks*/, const std::string& /*folder*/) { return {}; }

}  // namespace lockstep

#endif
