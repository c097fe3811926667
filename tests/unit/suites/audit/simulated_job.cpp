#include "simulated_job.hpp"

namespace lockstep::audit {
namespace {

history::State state_after(std::int64_t step) {
  const auto digest = [&](const char* tensor) { return history::digest_of(tensor, &step, sizeof step); };
  return {{digest("fc1.weight"), digest("fc2.weight")},
          {digest("fc1.weight.momentum")},
          {digest("bn.running_mean")}};
}

SimulatedRank::Step step_of(int rank, int ranks, std::int64_t step) {
  const std::int64_t epoch = (step - 1) / SimulatedJob::epoch_steps;
  const std::int64_t first = (step - 1) % SimulatedJob::epoch_steps * SimulatedJob::window;
  const std::int64_t end = std::min(first + SimulatedJob::window, SimulatedJob::epoch_samples);
  std::vector<std::int64_t> samples;
  for (std::int64_t i = first + rank; i < end; i += ranks)
    samples.push_back((7 * i + epoch) % SimulatedJob::epoch_samples);
  const double decay = 1 / static_cast<double>(step);
  return {{{.step = step, .passes = samples.empty() ? 0 : 2, .epoch = epoch, .samples = samples}},
          {{.step = step,
            .ends_epoch = end == SimulatedJob::epoch_samples,
            .updates = step,
            .schedule = step - 1,
            .rate = 0.1 * decay,
            .loss = 2 * decay,
            .gradient_norm = 3 * decay,
            .update_norm = 0.3 * decay,
            .state = state_after(step)}}};
}

}  // namespace

void SimulatedJob::run(int ranks, std::int64_t first_step, std::int64_t last_step) {
  if (!generations.empty()) each_rank([](SimulatedRank& rank) { rank.finished = false; });
  const std::int64_t generation = std::ssize(generations);
  std::vector<SimulatedRank>& members = generations.emplace_back(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    members[rank].header = {.rank = rank,
                            .ranks = ranks,
                            .generation = generation,
                            .first_step = first_step,
                            .exact = true,
                            .epoch_samples = epoch_samples,
                            .window_samples = window,
                            .state = state_after(first_step - 1)};
    for (std::int64_t step = first_step; step <= last_step; ++step)
      members[rank].steps.push_back(step_of(rank, ranks, step));
  }
}

void SimulatedJob::each_rank(const std::function<void(SimulatedRank&)>& change) {
  for (SimulatedRank& rank : generations.back()) change(rank);
}

void SimulatedJob::each_intent(const std::function<void(history::Intent&)>& change) {
  each_rank([&](SimulatedRank& rank) {
    for (SimulatedRank::Step& step : rank.steps) change(step.intents.at(0));
  });
}

void SimulatedJob::each_commit(std::int64_t from, const std::function<void(history::Commit&)>& change) {
  each_rank([&](SimulatedRank& rank) {
    for (SimulatedRank::Step& step : rank.steps) {
      if (step.commits.at(0).step >= from) change(step.commits[0]);
    }
  });
}

void SimulatedJob::write(const std::string& folder) const {
  for (const std::vector<SimulatedRank>& generation : generations) {
    for (const SimulatedRank& rank : generation) {
      history::Writer writer(folder, rank.header);
      for (const SimulatedRank::Step& step : rank.steps) {
        for (const history::Intent& intent : step.intents) writer.write(intent);
        for (const history::Commit& commit : step.commits) writer.write(commit);
      }
      if (rank.finished) writer.finish();
    }
  }
}

const Verdict& verdict_of(const Report& report, std::string_view check) {
  return report.verdicts.at(std::ranges::find(report.verdicts, check, &Verdict::check) -
                            report.verdicts.begin());
}

std::string text_of(const Report& report) {
  std::string text;
  for (const Verdict& verdict : report.verdicts) text += "\n" + describe(verdict);
  return text;
}

testing::AssertionResult finds(const Report& report, const Expected& expected) {
  const Verdict& verdict = verdict_of(report, expected.check);
  const bool is_finding = expected.status == Status::fail || expected.status == Status::inconclusive;
  const bool as_expected = verdict.status == expected.status && verdict.step == expected.step &&
                           verdict.rank == expected.rank &&
                           describe(verdict).find(expected.words) != std::string::npos &&
                           (!is_finding || (!report.passed() && !verdict.cause.empty()));
  return testing::AssertionResult(as_expected) << text_of(report);
}

testing::AssertionResult passes(const Report& report) {
  return testing::AssertionResult(report.passed()) << text_of(report);
}

}  // namespace lockstep::audit
