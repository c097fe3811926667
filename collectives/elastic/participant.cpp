#include "collectives/elastic/seat.hpp"

#include "collectives/communicator/access.hpp"
#include "collectives/elastic/courier.hpp"
#include "collectives/elastic/generation_store.hpp"
#include "lib/fail.hpp"
#include "lib/milestone.hpp"
#include "lib/os/quiet_thread.hpp"

namespace lockstep::elastic {
namespace {

using detail::Access;
using Phase = GroupState::Phase;

/// How soon a waiting thread notices that it should stop.
constexpr Seconds glance{0.1};

bool goes_on(const GroupState& roll) { return !roll.has_ended(); }

}  // namespace

Seat::Seat(WorkerId worker, std::shared_ptr<Store> store, Options options)
    : worker_(worker),
      store_(std::move(store)),
      options_(std::move(options)),
      journal_(store_, [this](const Event& /*event*/, const GroupState& roll) { observe(roll); }),
      watcher_(start_quiet_thread([this] { watch(); })) {}

Seat::~Seat() {
  vacate();
  watcher_.join();
}

void Seat::vacate() noexcept {
  if (!is_at_home() || closing_.exchange(true)) return;
  try {
    // After a leave it changes nothing, but still wakes the watcher.
    journal_.append_if({{Event::Kind::die, worker_}}, &goes_on);
  } catch (const Error&) {
    // With the store gone there is nobody to tell.
  }
  take_communicator();
  kept_.reset();
}

void Seat::configure(const Rules& rules) {
  journal_.append_if({{.kind = Event::Kind::configure, .rules = rules}},
                     [](const GroupState& roll) { return !roll.is_configured(); });
}

void Seat::observe(const GroupState& roll) {
  const std::int64_t number = roll.generation().number;
  pause_through_ = roll.wants_pause() ? number : number - 1;
  broken_through_ = roll.is_broken() ? number : number - 1;
  if (roll.phase() == Phase::forming && stopped_through_ < number) stopped_at_ = RunningClock::now();
  stopped_through_ = roll.phase() == Phase::forming ? number : number - 1;
  const std::scoped_lock lock(comm_mutex_);
  abort_if_deserted();
}

// Other methods' calls fail when a peer that has paused aborts. A kernel on a GPU only goes on waiting.
void Seat::abort_if_deserted() {
  if (comm_ && (is_broken() || (stopped_through_ >= generation_ && comm_->device()))) comm_->abort();
}

void Seat::watch() {
  try {
    for (auto view = journal_.view(); !closing_ && goes_on(view.roll); view = journal_.view())
      journal_.follow_after(view.entries, 10 * glance);
  } catch (const Error&) {
    // The worker then goes to the store itself, and gets the error there.
    pause_through_ = INT64_MAX;
  }
}

void Seat::ask_to_join(const GroupState& roll, const std::atomic<bool>& leaving) {
  const Event join{Event::Kind::join, worker_, generation_};
  if (auto relay = Relay::of(join, roll, timeout())) {
    deliver(std::move(*relay), journal_, *store_, RunningClock::now(), leaving);
  } else {
    journal_.append(join);
  }
  pass_milestone(Milestone::asked_to_join);
  if (journal_.view().roll.has_departed(worker_)) refuse("worker {} has already left this job", worker_);
}

void Seat::end_wait(Event::Kind kind, WorkerId worker, const GroupState& roll) {
  const std::int64_t number = roll.generation().number;
  journal_.append_if({{kind, worker, number}}, [&](const GroupState& now) {
    return now.generation().number == number && now.phase() == roll.phase() &&
           (worker == nobody || now.awaits(worker));
  });
}

GroupState Seat::await_generation(WorkerId suspect, const std::atomic<bool>& leaving,
                                  const std::function<void()>& on_dropped) {
  // A suspect has been silent for one timeout already.
  const Seconds suspects_grace = std::min(timeout() / 4, Seconds(1));
  std::pair<std::int64_t, Phase> stage{-1, Phase::forming};
  RunningClock::time_point since;
  while (true) {
    const auto [roll, seen] = journal_.view();
    const std::int64_t number = roll.generation().number;
    const Phase phase = roll.phase();
    if (roll.has_ended() || leaving) return roll;
    if (!roll.has(worker_)) {
      if (!recovery_.creates)
        fail(ErrorCode::aborted, "this worker was dropped, and on this method none can join again");
      on_dropped();
      ask_to_join(roll, leaving);
      continue;
    }
    if (number > generation_ && roll.is_member(worker_)) {
      generation_ = number;
      return roll;
    }
    if (std::exchange(stage, {number, phase}) != std::pair(number, phase)) since = RunningClock::now();

    const Seconds waited = RunningClock::now() - since;
    const std::chrono::milliseconds patience(roll.rules().wait_for_minimum_ms);
    // The members may all have died unseen, and then no place will ever come.
    if (phase == Phase::running && waited >= timeout() + patience) return roll;
    if (phase == Phase::starving && waited >= patience) {
      end_wait(Event::Kind::give_up, nobody, roll);
    } else if (phase == Phase::forming && waited >= (suspect == nobody ? timeout() : suspects_grace)) {
      end_wait(Event::Kind::expire, std::exchange(suspect, nobody), roll);
    } else {
      journal_.follow_after(seen, glance);
    }
  }
}

// A method that can only shrink waits for every process that lives, and the others may have begun.
void Seat::attend_last_shrink() {
  const Generation generation = journal_.view().roll.generation();
  if (generation.number <= attempted_ || generation.parent == 0 || generation.rank_of(worker_) < 0) return;
  try {
    make_communicator(generation).abort();
  } catch (const Error&) {
    // The others fail in the same way, and go on.
  }
}

GroupState Seat::leave(std::int64_t steps) {
  journal_.append({Event::Kind::leave, worker_, generation_, steps});
  if (!recovery_.creates) attend_last_shrink();
  const Deadline deadline(timeout());
  while (true) {
    const auto [roll, seen] = journal_.view();
    if (steps == stateless || roll.phase() != Phase::forming || deadline.passed()) return roll;
    journal_.follow_after(seen, deadline.left());
  }
}

Communicator Seat::make_communicator(const Generation& generation) {
  attempted_ = generation.number;
  const auto is_broken = [this, number = generation.number] { return broken_through_ >= number; };
  const Membership membership{generation.rank_of(worker_), static_cast<int>(generation.members.size()),
                              std::make_shared<GenerationStore>(store_, generation.number, is_broken), "",
                              is_broken};
  if (generation.parent == 0) {
    kept_.reset();
    if (!recovery_.creates) {
      fail(ErrorCode::unsupported, "this method can only shrink, and the workers hold no group in common");
    }
    return Access::create(membership, options_);
  }
  std::vector<int> survivors;
  survivors.reserve(generation.members.size());
  for (const WorkerId member : generation.members) survivors.push_back(connected_.rank_of(member));
  Communicator& failed = *kept_;
  // A method that has another way gets one try.
  const std::unique_ptr<Communicator> spent = recovery_.creates ? std::move(kept_) : nullptr;
  return Access::shrink(failed, survivors, membership);
}

Communicator& Seat::connect(const Generation& generation) {
  pass_milestone(Milestone::seated, {generation.number, generation.rank_of(worker_),
                                     static_cast<int>(generation.members.size())});
  auto comm = std::make_unique<Communicator>(make_communicator(generation));
  kept_.reset();
  connected_ = generation;
  recovery_ = Access::engine(*comm).info().recovery;
  const std::scoped_lock lock(comm_mutex_);
  comm_ = std::move(comm);
  abort_if_deserted();
  return *comm_;
}

std::unique_ptr<Communicator> Seat::take_communicator() {
  const std::scoped_lock lock(comm_mutex_);
  return std::move(comm_);
}

void Seat::stop(Event::Kind how, std::int64_t steps, WorkerId suspect, const std::atomic<bool>& leaving) {
  std::unique_ptr<Communicator> comm = take_communicator();
  if (how == Event::Kind::finish) return journal_.append_if({{how, worker_, generation_, steps}}, &goes_on);
  if (comm && recovery_.shrinks) kept_ = std::exchange(comm, nullptr);

  const Event event{how, worker_, generation_, steps, {}, kept_ ? connected_.number : 0, suspect};
  // A leaver must be out before the next generation forms.
  auto relay = leaving ? std::nullopt : Relay::of(event, journal_.view().roll, timeout());
  if (relay) {
    journal_.append_if({event}, [&](const GroupState& roll) { return roll.is_news(event); });
  } else {
    journal_.append(event);
  }
  if (kept_) kept_->abort();
  // A vendor may wait for its peers in closing a group that has not failed.
  if (comm) comm->abort();
  if (!relay) return;
  comm.reset();
  // Members are dropped one timeout after the first stop, so a worker that comes late waits for nobody.
  const auto latest =
      stopped_at_.load() + std::chrono::duration_cast<Clock::duration>(Relay::budget(timeout()));
  deliver(std::move(*relay), journal_, *store_, std::min(RunningClock::now(), latest), leaving);
}

}  // namespace lockstep::elastic
