#include "suites/shards/training.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "launch/hosts/gpus.hpp"
#include "models/training/strategy.hpp"
#include "suites/audit/audit.hpp"
#include "suites/drills/training/training_drill.hpp"
#include "suites/shards/shards.hpp"
#include "suites/sync/sync_checks.hpp"
#include "suites/training/training_job.hpp"

namespace lockstep::shards {
namespace {

constexpr Seconds longest_wait{60};

/// Nine micro-batches, the last of them short, so that no number of ranks from 2 to 8 shares them equally.
/// The second step has only two, and the third starts another epoch. Clipping is active throughout.
TrainingConfig config_of(const std::string& model, bool exact) {
  TrainingConfig config{.model = model,
                        .synthetic_samples = 20,
                        .steps = 3,
                        .batch = 17,
                        .micro_batch = 2,
                        .exact = exact,
                        .evaluate = false,
                        .optimizer = {.nesterov = true, .weight_decay = 0.01, .clip_norm = 0.1},
                        .schedule = {.name = "cosine", .warmup = 1}};
  if (exact && model == "lenet") config.optimizer = {.name = "adamw", .weight_decay = 0.01, .clip_norm = 0.1};
  config.strategy.buckets.bytes = model == "lenet" ? 32 << 10 : 512 << 10;
  return config;
}

/// Runs of one model, each held to one process.
class ComparedRuns {
 public:
  ComparedRuns(const std::filesystem::path& folder, const std::string& model, bool exact)
      : config_(config_of(model, exact)), prefix_(folder / (model + (exact ? "-exact" : "-float"))) {
    digest_ = train("shm", "allreduce", 1, prefix_ + "-reference");
  }

  void expect_same(const std::string& method, const std::string& strategy, int ranks) {
    const std::string history = fmt::format("{}-{}-{}", prefix_, method, ranks);
    SCOPED_TRACE(history);
    const std::string digest = train(method, strategy, ranks, history);
    EXPECT_TRUE(!config_.exact || digest == digest_) << digest << " is not " << digest_;
    const bool lossless = find_strategy(strategy).lossless;
    const audit::Report report =
        audit::audit_job(history, {.reference = lossless ? prefix_ + "-reference" : ""});
    for (const audit::Verdict& verdict : report.verdicts) {
      // A check that is not made has found nothing, so only those with nothing to judge may be left out.
      const bool is_idle = verdict.check == "resets" || (verdict.check == "reference" && !lossless) ||
                           (verdict.check == "replicas" && ranks == 1);
      EXPECT_EQ(verdict.status, is_idle ? audit::Status::skip : audit::Status::pass) << describe(verdict);
    }
  }

 private:
  std::string train(const std::string& method, const std::string& strategy, int ranks,
                    const std::string& history) {
    TrainingJob job{.config = config_, .ranks = ranks, .options = options_for(method, longest_wait)};
    job.config.history = history;
    job.config.strategy.name = strategy;
    job.config.strategy.buckets.overlap = ranks % 2 == 0;
    const auto [outcome, summary] = run_training(job);
    EXPECT_EQ(outcome.kind, Outcome::Kind::finished) << outcome.cause;
    EXPECT_TRUE(summary && summary->skipped_steps == 0);
    return summary ? summary->weights_digest : "none";
  }

  TrainingConfig config_;
  std::string prefix_;
  std::string digest_;
};

}  // namespace

void test_training_engine(const Method& method, int most_ranks, const std::filesystem::path& folder) {
  int verdicts = 0;
  const Outcome outcome = run_sync_checks({.options = options_for(method.name, longest_wait),
                                           .ranks = std::min(2, most_ranks),
                                           .folder = folder / "sync"},
                                          [&](const Record& /*verdict*/) { ++verdicts; });
  EXPECT_EQ(outcome.kind, Outcome::Kind::finished) << outcome.cause;
  EXPECT_EQ(verdicts, 3);

  ComparedRuns lenet(folder, "lenet", true);
  ComparedRuns resnet(folder, "resnet20", true);
  for (const int ranks : {1, 5, 8}) {
    if (ranks <= most_ranks) lenet.expect_same(method.name, "allreduce", ranks);
  }
  for (const Method& sibling : all_methods(options_for(""))) {
    if (sibling.engine != method.engine || !sibling.same_as.empty()) continue;
    // Gloo's bcube has a race from four ranks, which must not reach the gradient.
    const int ranks = sibling.algorithm == "bcube" ? 4 : 3;
    if (most_ranks > 1) lenet.expect_same(sibling.name, "allreduce", std::min(ranks, most_ranks));
    resnet.expect_same(sibling.name, "allreduce", std::min(2, most_ranks));
  }
}

void test_training_strategy(const Method& method, const std::string& strategy,
                            const std::filesystem::path& folder) {
  ComparedRuns(folder, "resnet20", false).expect_same(method.name, strategy, 3);
  if (!find_strategy(strategy).lossless) return;

  // Between them, the shards of our two engines give each model every number of ranks from 1 to 8.
  ComparedRuns lenet(folder, "lenet", true);
  ComparedRuns resnet(folder, "resnet20", true);
  for (int ranks = 1; ranks <= 8; ++ranks) {
    const bool uses_lenet = (ranks / 2 % 2 == 0) == method.traits.has_board;
    (uses_lenet ? lenet : resnet).expect_same(method.name, strategy, ranks);
  }
}

void test_strategy_on_gpus(const Method& method, const std::string& strategy, int most_ranks,
                           const std::filesystem::path& folder) {
  ComparedRuns(folder, "resnet20", false).expect_same(method.name, strategy, std::min(3, most_ranks));
  ComparedRuns lenet(folder, "lenet", true);
  for (int ranks = 1; ranks <= std::min(most_gpus, most_ranks); ++ranks)
    lenet.expect_same(method.name, strategy, ranks);
}

void test_drills(const Method& method, const Availability& library, const std::filesystem::path& folder) {
  if (most_ranks(library, {}) < 2)
    GTEST_SKIP() << "a drill takes two ranks, but " << too_few_gpus(library, {});
  // Every scenario where a reset is quick; a few where each loss takes a restart, or NCCL's start-up.
  const drill::Settings few{.ranks = std::min(3, most_ranks(library, {})), .rounds = 3};
  drill::TrainingDrill drill(library.recovery.reforms() && library.gpus == 0 ? drill::Settings() : few,
                             folder);
  const drill::Totals totals =
      drill.run(options_for(method.name), library.recovery,
                [](const drill::Round& round) { std::cout << describe(round) << std::endl; });
  EXPECT_TRUE(totals.passed()) << totals.text();
  EXPECT_GE(totals.kills, 3);
  EXPECT_GE(totals.resets, 3);
}

}  // namespace lockstep::shards
