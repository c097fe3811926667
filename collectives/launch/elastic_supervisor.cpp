#include "collectives/launch/elastic_supervisor.hpp"

#include <unistd.h>

#include <cmath>

#include "collectives/engines/methods.hpp"
#include "collectives/launch/cause.hpp"
#include "lib/fail.hpp"

namespace lockstep::launch {
namespace {

/// How often the journal is read. A death needs no reading, and is passed on at once.
constexpr Seconds reading_gap{0.02};
/// A replacement waits this long, and twice as long after each false start.
constexpr Seconds first_back_off{0.05};
constexpr int most_false_starts = 8;

}  // namespace

ElasticSupervisor::ElasticSupervisor(const Job& job)
    : job_(job),
      timeout_(job.options.timeout.value_or(default_timeout)),
      venue_(job, /*on_plugin=*/!find_method(job.options).plugin.empty()),
      journal_(venue_.store(),
               [this](const elastic::Event& /*event*/, const elastic::Roll& roll) { note_event(roll); }),
      chairs_(job.ranks) {
  const auto wait = std::chrono::duration_cast<std::chrono::milliseconds>(job.elastic->wait_for_minimum);
  journal_.append(
      {.kind = elastic::Event::Kind::configure,
       .rules = {job.ranks, job.elastic->min_ranks, job.ranks, job.elastic->max_resets, wait.count()}});
  for (int rank = 0; rank < job.ranks; ++rank) seat_worker(rank);
}

void ElasticSupervisor::seat_worker(int rank) {
  Chair& chair = chairs_[rank];
  chair.refill.reset();
  chair.worker = next_worker_++;
  ++chair.false_starts;
  chair.process.emplace(venue_.seat(rank, chair.worker, venue_.shared_variables()));
}

void ElasticSupervisor::say(const std::string& line) {
  venue_.console().print(STDERR_FILENO, "lockstep", line);
}

void ElasticSupervisor::note_event(const elastic::Roll& roll) {
  const elastic::Generation& generation = roll.generation();
  if (generation.number > roll_.generation().number) {
    for (Chair& chair : chairs_) {
      if (roll.is_member(chair.worker)) chair.false_starts = 0;
    }
    if (generation.number > 1) {
      say(fmt::format("reset from {} to {} ranks, after step {}", generation.ranks_before,
                      generation.members.size(), std::max<std::int64_t>(generation.steps, 0)));
    }
  }
  if (roll.phase() == elastic::Roll::Phase::starving && roll_.phase() != roll.phase()) {
    say(fmt::format("below the minimum of {} ranks; waiting up to {:g} s", job_.elastic->min_ranks,
                    job_.elastic->wait_for_minimum.count()));
  }
  roll_ = roll;
}

void ElasticSupervisor::note_end(int rank, int status) {
  Chair& chair = chairs_[rank];
  chair.process.reset();
  chair.frozen.reset();
  journal_.append({elastic::Event::Kind::die, chair.worker});
  if (status == 0 || is_winding_down_) return;
  const std::string loss = fmt::format("worker {} {}", chair.worker, describe_ending(status));
  say(loss);
  if (first_loss_.empty()) first_loss_ = loss;
  if (chair.worker == roll_.keeper()) keepers_loss_ = loss;
  if (job_.elastic->replace && chair.false_starts < most_false_starts) {
    chair.refill.emplace(first_back_off * std::exp2(chair.false_starts));
  }
}

void ElasticSupervisor::turn(Seconds span) {
  venue_.streams().move({signals_.interest()}, span);
  if (const int number = signals_.take()) interruption_ = number;
  while (const auto change = next_child_change()) {
    for (int rank = 0; rank < job_.ranks; ++rank) {
      Chair& chair = chairs_[rank];
      if (!chair.process || chair.process->pid() != change->pid) continue;
      chair.frozen = WIFSTOPPED(change->status) ? std::optional(Deadline(timeout_)) : std::nullopt;
      if (has_ended(change->status)) note_end(rank, change->status);
    }
  }
  while (journal_.follow(Seconds(0))) {
  }
}

void ElasticSupervisor::tend(int rank) {
  Chair& chair = chairs_[rank];
  if (roll_.has_ended()) chair.refill.reset();
  if (chair.refill && chair.refill->passed()) seat_worker(rank);
  const bool is_overdue = chair.frozen && chair.frozen->passed() && job_.elastic->kills_frozen;
  if (chair.frozen && (is_overdue || (roll_.has_ended() && chair.worker != roll_.keeper()))) {
    say(fmt::format("worker {} is frozen, and is dropped", chair.worker));
    chair.frozen.reset();
    kill(-chair.process->pid(), SIGKILL);
  }
}

bool ElasticSupervisor::is_anyone_coming() const {
  return std::ranges::any_of(chairs_, [](const Chair& chair) { return chair.process || chair.refill; });
}

// Workers that handle SIGTERM leave at their next commit, and the last of them saves.
void ElasticSupervisor::wind_down() {
  is_winding_down_ = true;
  for (Chair& chair : chairs_) {
    chair.refill.reset();
    if (chair.process) chair.process->signal(SIGTERM);
  }
  const int cause = std::exchange(interruption_, 0);
  const Deadline deadline(timeout_);
  while (is_anyone_coming() && interruption_ == 0 && !deadline.passed()) turn(reading_gap);
  interruption_ = cause;
}

Outcome ElasticSupervisor::run() {
  const Deadline limit(job_.time_limit.value_or(Deadline::longest));
  while (is_anyone_coming() && interruption_ == 0 && !limit.passed() && venue_.console().trouble() == 0) {
    turn(reading_gap);
    for (int rank = 0; rank < job_.ranks; ++rank) tend(rank);
  }
  Outcome outcome = judge();
  if (is_anyone_coming()) wind_down();
  chairs_.clear();
  adoption_.end_all();
  venue_.streams().finish();
  for (const Deadline flush(timeout_);
       !venue_.console().empty() && !flush.passed() && signals_.take() == 0;) {
    venue_.streams().move({signals_.interest()}, flush.left());
  }
  outcome.positions.resize(job_.ranks);
  return outcome;
}

Outcome ElasticSupervisor::judge() {
  using Result = Outcome::Kind;
  if (interruption_ != 0) return {Result::interrupted, "interrupted by " + signal_name(interruption_)};
  if (const int trouble = venue_.console().trouble()) {
    return {Result::failed, "cannot write the ranks' output: " + errno_text(trouble)};
  }
  if (is_anyone_coming()) {
    return {Result::timed_out,
            fmt::format("the job timed out at its time limit of {:g} s", job_.time_limit->count())};
  }
  if (roll_.phase() == elastic::Roll::Phase::finished) {
    if (keepers_loss_.empty()) return {};
    return {Result::failed,
            fmt::format("the steps were all made, but {}, and it was the one to save", keepers_loss_)};
  }
  if (roll_.generation().number == 0 && first_loss_.empty()) {
    return {Result::failed, "no worker ran an ElasticGroup, which --min-ranks needs"};
  }
  const std::string reason = roll_.reason().empty() ? "the job never started" : roll_.reason();
  return {Result::failed, first_loss_.empty() ? reason : fmt::format("{}; first, {}", reason, first_loss_)};
}

}  // namespace lockstep::launch
