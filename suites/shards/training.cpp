#include "suites/shards/training.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "launch/hosts/gpus.hpp"
#include "models/training/strategy.hpp"
#include "suites/audit/audit.hpp"
#include "suites/drills/training/training_drill.hpp"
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
  ComparedRuns(RunRecords& run, const std::string& model, bool exact)
      : run_(run),
        config_(config_of(model, exact)),
        prefix_(fmt::format("{}/{}-{}", run.folder(), model, exact ? "exact" : "float")) {
    digest_ = train({"shm", {.method = "shm"}}, "allreduce", 1, prefix_ + "-reference");
  }

  void expect_same(const MethodVariant& method, const std::string& strategy, int ranks) {
    const std::string history = fmt::format("{}-{}-{}", prefix_, method.file_name(), ranks);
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
      if (!is_idle) run_.append(audit::record_of(verdict).set("method", method.name).set("ranks", ranks));
    }
  }

 private:
  std::string train(const MethodVariant& method, const std::string& strategy, int ranks,
                    const std::string& history) {
    TrainingJob job{.config = config_, .ranks = ranks, .method = method};
    job.method.options.timeout = longest_wait;
    job.config.history = history;
    job.config.strategy.name = strategy;
    job.config.strategy.buckets.overlap = ranks % 2 == 0;
    const auto [outcome, summary] = run_training(job);
    EXPECT_EQ(outcome.kind, Outcome::Kind::finished) << outcome.cause;
    EXPECT_TRUE(summary && summary->skipped_steps == 0);
    return summary ? summary->weights_digest : "none";
  }

  RunRecords& run_;
  TrainingConfig config_;
  std::string prefix_;
  std::string digest_;
};

void test_engine(const Candidate& method, const Settings& settings, int most_ranks, RunRecords& run) {
  SyncChecks checks{.method = method,
                    .ranks = std::min(std::max(settings.ranks, 2), most_ranks),
                    .folder = run.folder() + "/sync"};
  checks.method.options.timeout = longest_wait;
  int verdicts = 0;
  const Outcome outcome = run_sync_checks(checks, [&](const Record& verdict) {
    run.append(verdict);
    ++verdicts;
  });
  EXPECT_EQ(outcome.kind, Outcome::Kind::finished) << outcome.cause;
  EXPECT_EQ(verdicts, 3);

  ComparedRuns lenet(run, "lenet", true);
  ComparedRuns resnet(run, "resnet20", true);
  for (const int ranks : {1, 5, 8}) {
    if (ranks <= most_ranks) lenet.expect_same(method, "allreduce", ranks);
  }
  for (const Candidate& sibling : settings.full ? with_algorithms({method}) : std::vector{method}) {
    if (sibling.name != method.name && !sibling.method.same_as.empty()) continue;
    // Gloo's bcube has a race from four ranks, which must not reach the gradient.
    const int ranks = sibling.method.algorithm == "bcube" ? 4 : 3;
    if (most_ranks > 1) lenet.expect_same(sibling, "allreduce", std::min(ranks, most_ranks));
    resnet.expect_same(sibling, "allreduce", std::min(2, most_ranks));
  }
}

void test_strategy(const Candidate& method, const std::string& strategy, int most_ranks, RunRecords& run) {
  ComparedRuns(run, "resnet20", false).expect_same(method, strategy, std::min(3, most_ranks));
  if (!find_strategy(strategy).lossless) return;
  const Traits& traits = method.method.traits;
  ComparedRuns lenet(run, "lenet", true);
  if (traits.needs_gpus) {
    for (int ranks = 1; ranks <= std::min(most_gpus, most_ranks); ++ranks)
      lenet.expect_same(method, strategy, ranks);
    return;
  }
  // Between them, the shards of our two engines give each model every number of ranks from 1 to 8.
  ComparedRuns resnet(run, "resnet20", true);
  for (int ranks = 1; ranks <= std::min(8, most_ranks); ++ranks) {
    const bool uses_lenet = (ranks / 2 % 2 == 0) == traits.has_board;
    (uses_lenet ? lenet : resnet).expect_same(method, strategy, ranks);
  }
}

int most_ranks_of(const Shard& shard, const Settings& settings) {
  return std::min(most_ranks(shard.method.library, {}), settings.ranks > 0 ? settings.ranks : max_ranks);
}

}  // namespace

void test_training(const Shard& shard, const Settings& settings, RunRecords& run) {
  const int most = most_ranks_of(shard, settings);
  shard.part.empty() ? test_engine(shard.method, settings, most, run)
                     : test_strategy(shard.method, shard.part, most, run);
}

void test_drills(const Shard& shard, const Settings& settings, RunRecords& run) {
  const Availability& library = shard.method.library;
  const int most = most_ranks_of(shard, settings);
  if (most < 2) GTEST_SKIP() << "a drill takes two ranks, but " << too_few_gpus(library, {});
  // Every scenario where a reset is quick; a few where each loss takes a restart, or NCCL's start-up.
  drill::Settings rounds;
  if (!library.recovery.reforms() || library.gpus > 0) rounds = {.ranks = 3, .rounds = 3};
  rounds.ranks = settings.ranks > 0 ? most : std::min(rounds.ranks, most);
  drill::TrainingDrill drill(rounds, run.folder() + "/histories");
  const drill::Totals totals = drill.run(shard.method, library.recovery, [&](const drill::Round& round) {
    for (const Record& record : drill::records_of(round)) run.append(record);
    std::cout << describe(round) << std::endl;
  });
  EXPECT_TRUE(totals.passed()) << totals.text();
  EXPECT_GE(totals.kills, 3);
  EXPECT_GE(totals.resets, 3);
}

}  // namespace lockstep::shards
