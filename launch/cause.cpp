#include "launch/cause.hpp"

#include <sys/wait.h>

#include "launch/process/signals.hpp"
#include "lib/fail.hpp"
#include "lib/names.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

using Kind = Outcome::Kind;
constexpr int unavailable_status = 77;

/// Whether its trouble may well be another rank's doing.
bool was_waiting(const Evidence& rank) {
  if (!rank.complaint) return rank.stuck_for > 0;
  const ErrorCode code = rank.complaint->code;
  return code == ErrorCode::timeout || code == ErrorCode::peer_lost || code == ErrorCode::aborted;
}

/// For a rank that cannot say whom it waited for: one that failed or stopped of itself, or -1.
int likely_culprit(const std::vector<Evidence>& ranks) {
  auto found = std::ranges::find_if(ranks, &Evidence::stopped);
  if (found == ranks.end()) {
    found = std::ranges::find_if(
        ranks, [](const Evidence& rank) { return rank.status.value_or(0) != 0 && !was_waiting(rank); });
  }
  return found == ranks.end() ? -1 : static_cast<int>(found - ranks.begin());
}

struct Trail {
  int culprit;
  /// The rank that named it, or -1.
  int accuser = -1;
};

Trail follow_blame(const std::vector<Evidence>& ranks, int first_seen) {
  Trail trail{first_seen};
  std::vector<bool> visited(ranks.size());
  while (was_waiting(ranks[trail.culprit]) && !ranks[trail.culprit].stopped) {
    visited[trail.culprit] = true;
    const auto& complaint = ranks[trail.culprit].complaint;
    const int named = complaint ? complaint->peer : -1;
    const int next = named >= 0 ? named : likely_culprit(ranks);
    if (next < 0 || visited[next]) break;
    trail = {next, named >= 0 ? trail.culprit : -1};
  }
  return trail;
}

/// How it failed, to follow "rank N".
std::pair<Kind, std::string> describe(const Evidence& rank, const std::optional<Complaint>& accusation,
                                      int accuser) {
  const std::string testimony =
      accusation ? fmt::format("; rank {} says: {}", accuser, accusation->message) : "";
  if (rank.stopped) return {Kind::timed_out, "is stopped by a signal, so the job timed out" + testimony};
  if (rank.stuck_for > 0) {
    return {Kind::timed_out, fmt::format("timed out: stuck for {:g} s{}{}", rank.stuck_for,
                                         rank.position.empty() ? "" : " at ", rank.position)};
  }
  if (rank.complaint) {
    const bool late = rank.complaint->code == ErrorCode::timeout;
    return {late ? Kind::timed_out : Kind::failed,
            fmt::format("failed ({}): {}", name_of(rank.complaint->code), rank.complaint->message)};
  }
  if (rank.status.value_or(0) != 0) return {Kind::failed, describe_ending(rank.status.value_or(0))};
  if (rank.status) return {Kind::failed, "exited with status 0 while it was still needed" + testimony};
  if (accusation && accusation->code == ErrorCode::timeout)
    return {Kind::timed_out, "hung, so the job timed out" + testimony};
  return {Kind::failed, "left the job" + testimony};
}

}  // namespace

std::optional<Complaint> Complaint::parse(std::string_view text, int ranks) {
  for (const ErrorCode code : enumerators<ErrorCode, ErrorCode::aborted>()) {
    const std::string start = fmt::format("{} ", name_of(code));
    if (!text.starts_with(start)) continue;
    const std::string_view rest = text.substr(start.size());
    const std::size_t gap = rest.find(' ');
    const auto peer = to_integer(rest.substr(0, gap));
    if (gap == std::string_view::npos || !peer || *peer < -1 || *peer >= ranks) break;
    return Complaint{code, static_cast<int>(*peer), std::string(rest.substr(gap + 1))};
  }
  return std::nullopt;
}

std::string describe_ending(int status) {
  return WIFSIGNALED(status) ? "was killed by " + signal_name(WTERMSIG(status))
                             : fmt::format("exited with status {}", WEXITSTATUS(status));
}

Outcome interrupted_by(int signal) { return {Kind::interrupted, "interrupted by " + signal_name(signal)}; }

Outcome out_of_time(const Job& job) {
  return {Kind::timed_out, fmt::format("the job timed out at its time limit of {:g} s",
                                       job.time_limit.value_or(Deadline::longest).count())};
}

Outcome output_failed(int reason) {
  return {Kind::failed, "cannot write the ranks' output: " + errno_text(reason)};
}

Outcome first_cause(const std::vector<Evidence>& ranks, int first_seen) {
  const auto [rank, accuser] = follow_blame(ranks, first_seen);
  const Evidence& culprit = ranks[rank];
  const auto [kind, what] = describe(culprit, accuser < 0 ? std::nullopt : ranks[accuser].complaint, accuser);
  const int status = culprit.status && WIFEXITED(*culprit.status) ? WEXITSTATUS(*culprit.status) : -1;
  return {.kind = status == unavailable_status ? Kind::unavailable : kind,
          .cause = fmt::format("rank {} {}", rank, what),
          .rank = rank,
          .status = status};
}

}  // namespace lockstep::launch
