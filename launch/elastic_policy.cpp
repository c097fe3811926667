#include "launch/elastic_policy.hpp"

#include "collectives/methods/methods.hpp"
#include "launch/cause.hpp"
#include "launch/polling_store.hpp"
#include "lib/fail.hpp"

namespace lockstep::launch {
namespace {

/// How often the journal is read. A death needs no reading, and is passed on at once.
constexpr Seconds reading_gap{0.02};
constexpr Seconds reading_gap_in_etcd{0.1};

}  // namespace

ElasticSupervisor::ElasticSupervisor(const Job& job, const std::optional<Availability>& vendor)
    : job_(job),
      timeout_(job.options.timeout.value_or(default_timeout)),
      is_vendors_(vendor && !vendor->launcher.empty()),
      venue_(job, vendor.has_value()),
      journal_(journals_store(), [this](const elastic::Event& /*event*/,
                                        const elastic::GroupState& roll) { note_event(roll); }),
      workforce_(job, venue_) {
  if (is_vendors_) workforce_.start_all_through(*vendor);
}

std::shared_ptr<Store> ElasticSupervisor::journals_store() {
  if (!outlives_launcher(job_)) return venue_.store();
  return std::make_shared<AttentiveStore>(venue_.store(), [this] { look_around(); });
}

void ElasticSupervisor::configure() {
  const Elasticity& rules = *job_.elastic;
  const auto wait = std::chrono::duration_cast<std::chrono::milliseconds>(rules.wait_for_minimum);
  journal_.append(
      {.kind = elastic::Event::Kind::configure,
       .rules = {workforce_.slots(), rules.min_ranks, rules.max_ranks, rules.max_resets, wait.count()}});
}

void ElasticSupervisor::note_event(const elastic::GroupState& roll) {
  const elastic::Generation& generation = roll.generation();
  if (generation.number > std::max<std::int64_t>(roll_.generation().number, 1)) {
    venue_.say(fmt::format("reset from {} to {} ranks, after step {}", generation.ranks_before,
                           generation.members.size(),
                           job_.elastic->earlier_steps + std::max<std::int64_t>(generation.steps, 0)));
  }
  if (roll.phase() == elastic::GroupState::Phase::below_minimum && roll_.phase() != roll.phase()) {
    const bool has_no_successor = job_.elastic->replace && first_loss_.empty() && departures_.empty();
    venue_.say(fmt::format("below the minimum of {} ranks; waiting up to {:g} s{}", job_.elastic->min_ranks,
                           job_.elastic->wait_for_minimum.count(),
                           has_no_successor ? " (a worker that leaves is not replaced)" : ""));
  }
  roll_ = roll;
  last_event_ = RunningClock::now();
}

void ElasticSupervisor::look_around() {
  std::vector<pollfd> watched = workforce_.interests();
  watched.push_back(signals_.interest());
  venue_.streams().move(std::move(watched), reading_gap);
  if (const int number = signals_.take()) interruption_ = number;
  for (Workforce::Departure& departure : workforce_.advance()) departures_.push_back(std::move(departure));
}

void ElasticSupervisor::turn() {
  look_around();
  if (departures_.empty() && !next_reading_.passed()) return;
  // A job that has ended must not wait for etcd.
  const auto has_journal = [this] { return !outlives_launcher(job_) || !roll_.has_ended(); };
  do {
    for (; !departures_.empty(); departures_.pop_front()) {
      const auto& [worker, loss, may_live_on] = departures_.front();
      // If it is we who are cut off, to declare the others dead would end a healthy job.
      if (!may_live_on) {
        journal_.append_if({{elastic::Event::Kind::die, worker}},
                           [](const elastic::GroupState& roll) { return !roll.has_ended(); });
      }
      has_lost_sight_ = has_lost_sight_ || may_live_on;
      if (first_loss_.empty()) first_loss_ = loss;
      if (worker == roll_.keeper()) keepers_loss_ = loss;
    }
    while (has_journal() && journal_.follow(Seconds(0))) {
    }
  } while (!departures_.empty());
  if (outlives_launcher(job_)) next_reading_ = Deadline(reading_gap_in_etcd);
}

// MPI_Init waits for every rank, and neither it nor a shrink can be interrupted.
std::string ElasticSupervisor::vendors_dead_end() const {
  const elastic::Generation& generation = roll_.generation();
  if (!is_vendors_ || roll_.has_ended()) return {};
  if (generation.number == 1 && std::ssize(generation.members) < job_.ranks)
    return "this method cannot start without all of its ranks";
  if (roll_.is_broken() && RunningClock::now() - last_event_ > 2 * timeout_ + Seconds(1))
    return "the other workers are stuck in their library, as happens after a death during its start-up";
  return {};
}

// Workers that handle SIGTERM leave at their next commit, and the last of them saves.
void ElasticSupervisor::wind_down() {
  workforce_.wind_down();
  interruption_ = 0;
  const Deadline deadline(timeout_);
  while (workforce_.has_workers() && interruption_ == 0 && !deadline.passed()) turn();
}

Outcome ElasticSupervisor::run() {
  try {
    return see_through();
  } catch (const Error& error) {
    if (!outlives_launcher(job_) || error.code() != ErrorCode::timeout) throw;
    return let_go(error.what());
  }
}

Outcome ElasticSupervisor::let_go(const std::string& cause) {
  adoption_.spare_all();
  venue_.keep_store();
  venue_.flush(signals_, timeout_);
  return {.kind = Outcome::Kind::failed,
          .cause = cause +
                   "; workers that still reach etcd go on without this launcher, and write to "
                   "lockstep-spool-* in their hosts' TMPDIR",
          .positions = std::vector<std::string>(job_.ranks),
          .failed_hosts = workforce_.failed_hosts()};
}

Outcome ElasticSupervisor::see_through() {
  const Deadline limit(job_.time_limit.value_or(Deadline::longest));
  const auto may_go_on = [&] {
    return interruption_ == 0 && !limit.passed() && venue_.console().trouble() == 0;
  };
  while (workforce_.awaits_hosts() && may_go_on()) turn();
  configure();
  while (may_go_on()) {
    workforce_.tend(roll_);
    if (!workforce_.is_anyone_coming() || !vendors_dead_end().empty()) break;
    turn();
  }
  if (has_lost_sight_ && !roll_.has_ended() && may_go_on()) return let_go(first_loss_);
  Outcome outcome = judge(limit.passed() && workforce_.is_anyone_coming());
  if (vendors_dead_end().empty()) wind_down();
  workforce_.disband(outcome.cause, signals_);
  adoption_.end_all();
  venue_.flush(signals_, timeout_);
  outcome.positions.resize(job_.ranks);
  outcome.failed_hosts = workforce_.failed_hosts();
  return outcome;
}

Outcome ElasticSupervisor::judge(bool is_late) {
  using Result = Outcome::Kind;
  if (interruption_ != 0) return interrupted_by(interruption_);
  if (const int trouble = venue_.console().trouble()) return output_failed(trouble);
  if (is_late) return out_of_time(job_);
  if (roll_.phase() == elastic::GroupState::Phase::finished) {
    if (keepers_loss_.empty()) return {};
    return {Result::failed,
            fmt::format("the steps were all made, but {}, and it was the one to save", keepers_loss_)};
  }
  if (first_loss_.empty()) first_loss_ = describe_failures(workforce_.failed_hosts());
  if (roll_.generation().number == 0 && first_loss_.empty() && roll_.reason().empty()) {
    return {Result::failed, "no worker ran an ElasticGroup, which --min-ranks needs"};
  }
  std::string reason = roll_.reason().empty() ? vendors_dead_end() : roll_.reason();
  if (reason.empty()) reason = "the job never started";
  return {Result::failed, first_loss_.empty() ? reason : fmt::format("{}; first, {}", reason, first_loss_)};
}

}  // namespace lockstep::launch
