#include "launch/supervisor.hpp"

#include "launch/hosts/agent_crew.hpp"
#include "lib/fail.hpp"

namespace lockstep::launch {
namespace {

using Kind = Outcome::Kind;

/// How long past its own timeout a rank that another has blamed may take to fail.
constexpr Seconds time_to_fail{2};
/// How long a job that we cut short waits for a stalled reader of its output.
constexpr Seconds time_to_flush{1};

}  // namespace

Supervisor::Supervisor(const Job& job, const std::optional<Availability>& vendor)
    : job_(job),
      timeout_(job.options.timeout.value_or(default_timeout)),
      has_vendors_launcher_(vendor && !vendor->launcher.empty()),
      venue_(job, vendor.has_value()),
      evidence_(job.ranks) {
  if (!job.cluster.hosts.empty()) {
    Fleet& fleet = fleet_.emplace(job, venue_, has_vendors_launcher_);
    crew_ = has_vendors_launcher_ ? start_on_hosts_through(*vendor, job, fleet, venue_.console())
                                  : std::make_unique<AgentCrew>(job, fleet);
    return;
  }
  const Variables shared = venue_.shared_variables();
  std::vector<Process::Setup> seats;
  for (int rank = 0; rank < job.ranks; ++rank)
    seats.push_back(venue_.seat(rank, rank, has_vendors_launcher_ ? Variables() : shared));
  crew_ = has_vendors_launcher_ ? start_through(*vendor, seats, shared, venue_.console())
                                : start_directly(seats, venue_.streams());
}

Outcome Supervisor::run() {
  watch();
  if (first_seen_ >= 0) wait_for_ranks(crew_->grace(), /*stopped_too=*/false);
  if (any_left(/*stopped_too=*/true)) {
    // What ranks say from here on is about our signals.
    for (int rank = 0; rank < job_.ranks; ++rank) evidence_[rank].complaint = complaint_of(rank);
    terminated_ = true;
    crew_->terminate();
    wait_for_ranks(job_.time_to_exit, /*stopped_too=*/true);
  }
  crew_.reset();
  if (fleet_) fleet_->disband("", signals_);
  adoption_.end_all();
  // Like any program, we wait for a pager as long as it takes, unless we were told to hurry.
  const bool hurried = interruptions_ > 0 || (verdict_ && verdict_->kind == Kind::timed_out);
  note_signal(venue_.flush(signals_, hurried ? time_to_flush : Deadline::longest));
  return judge();
}

void Supervisor::watch() {
  const Deadline limit(job_.time_limit.value_or(Deadline::longest));
  while (first_seen_ < 0 && !verdict_ && interruptions_ == 0 && venue_.console().trouble() == 0) {
    Seconds span = limit.left();
    for (const auto& [rank, suspicion] : suspects_) span = std::min(span, suspicion.deadline.left());
    turn(span);
    if (first_seen_ >= 0 || !any_left(/*stopped_too=*/true)) return;

    for (const auto& [rank, suspicion] : suspects_) {
      if (suspicion.deadline.passed()) first_seen_ = suspicion.raised_by;
    }
    if (first_seen_ >= 0 && is_suspended()) {
      first_seen_ = -1;
      restart_suspicions();
      if (!std::exchange(has_told_of_suspension_, true))
        venue_.say("all ranks are stopped; waiting for them to be continued");
    }
    if (std::string cause = crew_->collapse(); !cause.empty()) verdict_ = {Kind::failed, std::move(cause)};
    if (limit.passed()) verdict_ = out_of_time(job_);
  }
}

// One more interruption cuts the wait short.
void Supervisor::wait_for_ranks(Seconds span, bool stopped_too) {
  const int before = interruptions_;
  const Deadline deadline(span);
  while (crew_->any_running() && any_left(stopped_too) && !deadline.passed() && interruptions_ == before) {
    turn(deadline.left());
  }
}

void Supervisor::turn(Seconds span) {
  std::vector<pollfd> watched = crew_->interests();
  watched.push_back(signals_.interest());
  venue_.streams().move(std::move(watched), span);
  note_signal(signals_.take());
  for (const RankChange& change : crew_->changes()) note(change);
}

void Supervisor::note_signal(int number) {
  if (number == 0) return;
  interruption_ = number;
  ++interruptions_;
}

void Supervisor::note(const RankChange& change) {
  const auto [rank, status] = change;
  Evidence& evidence = evidence_.at(rank);
  if (terminated_) {
    // A rank that was dying already, with a large core to dump, say, still tells us of what.
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGTERM && !evidence.stopped) evidence.status = status;
    return;
  }
  if (is_suspended()) restart_suspicions();
  evidence.stopped = WIFSTOPPED(status);
  suspects_.erase(rank);
  if (evidence.stopped) suspects_.insert({rank, {Deadline(timeout_), rank, WSTOPSIG(status)}});
  if (!has_ended(status)) return;

  evidence.status = status;
  evidence.complaint = complaint_of(rank);
  if (status != 0 && first_seen_ < 0) first_seen_ = rank;
  const bool gave_up = evidence.complaint && evidence.complaint->code == ErrorCode::timeout;
  if (const int peer = gave_up ? evidence.complaint->peer : -1; peer >= 0 && !evidence_[peer].status) {
    suspects_.insert({peer, {Deadline(timeout_ + time_to_fail), rank}});
  }
}

// Ranks that were stopped for touching the terminal have nobody to continue them.
bool Supervisor::is_suspended() const {
  const auto is_meant = [](const auto& entry) {
    return entry.second.stopped_by == SIGSTOP || entry.second.stopped_by == SIGTSTP;
  };
  return job_.ranks > 1 && std::ssize(suspects_) == job_.ranks && std::ranges::all_of(suspects_, is_meant);
}

void Supervisor::restart_suspicions() {
  for (auto& [rank, suspicion] : suspects_) suspicion.deadline = Deadline(timeout_);
}

bool Supervisor::any_left(bool stopped_too) const {
  return std::ranges::any_of(
      evidence_, [=](const Evidence& rank) { return !rank.status && (stopped_too || !rank.stopped); });
}

std::optional<Complaint> Supervisor::complaint_of(int rank) const {
  return Complaint::parse(venue_.store()->wait(fmt::format("failure/{}", rank), Seconds(0)).value_or(""),
                          job_.ranks);
}

// Whatever ranks say of each other, a host that was lost is the cause.
void Supervisor::name_hosts(Outcome& outcome, const std::vector<HostFailure>& failures) const {
  if (!failures.empty()) {
    outcome = {.kind = Kind::failed, .cause = describe_failures(failures), .failed_hosts = failures};
  } else if (outcome.rank >= 0) {
    const HostSlots& host = job_.cluster.hosts[job_.cluster.place(job_.ranks)[outcome.rank]];
    outcome.cause += fmt::format(" (rank {} is on {})", outcome.rank, host.name);
    // An MPI may abort a rank whose connection closes, and does not say whose that was.
    const auto gone = std::ranges::find(evidence_, std::optional(0), &Evidence::status);
    if (has_vendors_launcher_ && outcome.status > 0 && gone != evidence_.end())
      outcome.cause += fmt::format("; rank {} exited with status 0", gone - evidence_.begin());
  }
}

Outcome Supervisor::judge() {
  std::vector<std::string> positions;
  for (int rank = 0; rank < job_.ranks; ++rank) {
    evidence_[rank].stuck_for = venue_.board().slot(rank).stuck_for;
    positions.push_back(evidence_[rank].position = venue_.board().slot(rank).read());
  }
  Outcome outcome = first_seen_ >= 0 ? first_cause(evidence_, first_seen_) : verdict_.value_or(Outcome());
  if (fleet_) name_hosts(outcome, fleet_->failures());
  if (interruptions_ > 0) {
    if (outcome.cause.empty()) outcome.cause = interrupted_by(interruption_).cause;
    outcome.kind = Kind::interrupted;
  } else if (outcome.kind == Kind::finished && venue_.console().trouble() != 0) {
    outcome = output_failed(venue_.console().trouble());
  }
  outcome.positions = std::move(positions);
  return outcome;
}

}  // namespace lockstep::launch
