#include "collectives/launch/supervisor.hpp"

#include <unistd.h>

#include "collectives/launch/pinning.hpp"
#include "lib/fail.hpp"
#include "lib/token.hpp"

namespace lockstep::launch {
namespace {

using Kind = Outcome::Kind;

/// Between SIGTERM and SIGKILL.
constexpr Seconds time_to_exit{2};
/// How long a job that we cut short waits for a stalled reader of its output.
constexpr Seconds time_to_flush{1};

}  // namespace

Supervisor::Supervisor(const Job& job, const std::optional<Availability>& vendor)
    : job_(job),
      timeout_(job.options.timeout.value_or(default_timeout)),
      token_(random_token()),
      store_(Store::serve("127.0.0.1:0", token_)),
      board_(job.ranks),
      streams_(job, console_),
      evidence_(job.ranks) {
  const char* rank_variable = vendor ? "LOCKSTEP_PLUGIN_RANK" : "LOCKSTEP_RANK";
  crew_ = vendor && !vendor->launcher.empty()
              ? start_through(*vendor, seats(rank_variable, {}), shared_variables(), console_)
              : start_directly(seats(rank_variable, shared_variables()));
}

Variables Supervisor::shared_variables() const {
  Variables variables = variables_of(job_.options);
  variables.insert(variables.end(), {{"LOCKSTEP_SIZE", std::to_string(job_.ranks)},
                                     {"LOCKSTEP_STORE", store_->address()},
                                     {"LOCKSTEP_TOKEN", token_}});
  variables.insert(variables.end(), job_.variables.begin(), job_.variables.end());
  return variables;
}

std::vector<Process::Setup> Supervisor::seats(const char* rank_variable, const Variables& shared) const {
  const auto shares = job_.pin ? share_out_cpus(job_.ranks) : std::vector<std::vector<int>>();
  std::vector<Process::Setup> setups;
  for (int rank = 0; rank < job_.ranks; ++rank) {
    const Streams::OfRank& streams = streams_.of(rank);
    Process::Setup setup{job_.command, shared, -1, streams.output.writer(), streams.errors.writer()};
    setup.variables.insert(setup.variables.end(), {{rank_variable, std::to_string(rank)},
                                                   {records_variable, path_of(streams.records.writer())},
                                                   {board_variable, board_.address(rank)}});
    // Reading a terminal from outside its foreground group would stop the rank.
    if (rank == 0 && job_.pass_input && isatty(STDIN_FILENO) == 0) setup.input = STDIN_FILENO;
    if (!shares.empty()) setup.cpus = shares[rank];
    setups.push_back(std::move(setup));
  }
  return setups;
}

Outcome Supervisor::run() {
  watch();
  if (first_seen_ >= 0) wait_for_ranks(crew_->grace(), /*stopped_too=*/false);
  if (any_left(/*stopped_too=*/true)) {
    // What ranks say from here on is about our signals.
    for (int rank = 0; rank < job_.ranks; ++rank) evidence_[rank].complaint = complaint_of(rank);
    terminated_ = true;
    crew_->terminate();
    wait_for_ranks(time_to_exit, /*stopped_too=*/true);
  }
  crew_.reset();
  adoption_.end_all();
  streams_.finish();
  flush_console();
  return judge();
}

void Supervisor::watch() {
  const Deadline limit(job_.time_limit.value_or(Deadline::longest));
  while (first_seen_ < 0 && !verdict_ && interruptions_ == 0 && console_.trouble() == 0) {
    Seconds span = limit.left();
    for (const auto& [rank, suspicion] : suspects_) span = std::min(span, suspicion.deadline.left());
    turn(span);
    if (first_seen_ >= 0 || !any_left(/*stopped_too=*/true)) return;

    for (const auto& [rank, suspicion] : suspects_) {
      if (suspicion.deadline.passed()) first_seen_ = suspicion.raised_by;
    }
    if (std::string cause = crew_->collapse(); !cause.empty()) verdict_ = {Kind::failed, std::move(cause)};
    if (limit.passed()) {
      verdict_ = {Kind::timed_out,
                  fmt::format("the job timed out at its time limit of {:g} s", limit.seconds())};
    }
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

// Like any program, we wait for a pager as long as it takes, unless we were told to hurry.
void Supervisor::flush_console() {
  const bool hurried = interruptions_ > 0 || (verdict_ && verdict_->kind == Kind::timed_out);
  const Deadline deadline(hurried ? time_to_flush : Deadline::longest);
  const int before = interruptions_;
  console_.advance();
  for (note_signals(); !console_.empty() && !deadline.passed() && interruptions_ == before; note_signals()) {
    streams_.move({signals_.interest()}, deadline.left());
  }
}

void Supervisor::turn(Seconds span) {
  std::vector<pollfd> watched = crew_->interests();
  watched.push_back(signals_.interest());
  streams_.move(std::move(watched), span);
  note_signals();
  for (const RankChange& change : crew_->changes()) note(change);
}

void Supervisor::note_signals() {
  if (const int number = signals_.take()) {
    interruption_ = number;
    ++interruptions_;
  }
}

void Supervisor::note(const RankChange& change) {
  const auto [rank, status] = change;
  Evidence& evidence = evidence_.at(rank);
  if (terminated_) {
    // A rank that was dying already, with a large core to dump, say, still tells us of what.
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGTERM && !evidence.stopped) evidence.status = status;
    return;
  }
  evidence.stopped = WIFSTOPPED(status);
  suspects_.erase(rank);
  if (evidence.stopped) suspects_.insert({rank, {Deadline(timeout_), rank}});
  if (!has_ended(status)) return;

  evidence.status = status;
  evidence.complaint = complaint_of(rank);
  if (status != 0 && first_seen_ < 0) first_seen_ = rank;
  const bool gave_up = evidence.complaint && evidence.complaint->code == ErrorCode::timeout;
  if (const int peer = gave_up ? evidence.complaint->peer : -1; peer >= 0 && !evidence_[peer].status) {
    suspects_.insert({peer, {Deadline(timeout_ + time_to_exit), rank}});
  }
}

bool Supervisor::any_left(bool stopped_too) const {
  return std::ranges::any_of(
      evidence_, [=](const Evidence& rank) { return !rank.status && (stopped_too || !rank.stopped); });
}

std::optional<Complaint> Supervisor::complaint_of(int rank) const {
  return Complaint::parse(store_->wait(fmt::format("failure/{}", rank), Seconds(0)).value_or(""), job_.ranks);
}

Outcome Supervisor::judge() {
  std::vector<std::string> positions;
  for (int rank = 0; rank < job_.ranks; ++rank) {
    evidence_[rank].stuck_for = board_.slot(rank).stuck_for;
    positions.push_back(evidence_[rank].position = board_.slot(rank).read());
  }
  Outcome outcome = first_seen_ >= 0 ? first_cause(evidence_, first_seen_) : verdict_.value_or(Outcome());
  if (interruptions_ > 0) {
    if (outcome.cause.empty()) outcome.cause = "interrupted by " + signal_name(interruption_);
    outcome.kind = Kind::interrupted;
  } else if (outcome.kind == Kind::finished && console_.trouble() != 0) {
    outcome = {Kind::failed, "cannot write the ranks' output: " + errno_text(console_.trouble())};
  }
  outcome.positions = std::move(positions);
  return outcome;
}

}  // namespace lockstep::launch
