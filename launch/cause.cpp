#include "launch/cause.hpp"

#include <sys/wait.h>

#include "launch/process/children.hpp"
#include "lib/fail.hpp"
#include "lib/names.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

using Kind = Outcome::Kind;
constexpr int unavailable_status = 77;

/// Whether its trouble may well be another rank's doing.
bool was_waiting(const RankState& rank) {
  if (!rank.error) return rank.stuck_for > 0;
  const ErrorCode code = rank.error->code;
  return code == ErrorCode::timeout || code == ErrorCode::peer_lost || code == ErrorCode::aborted;
}

/// For a rank that cannot say whom it waited for: one that failed or stopped of itself, or -1.
int likely_culprit(const std::vector<RankState>& ranks) {
  auto found = std::ranges::find_if(ranks, &RankState::stopped);
  if (found == ranks.end()) {
    found = std::ranges::find_if(
        ranks, [](const RankState& rank) { return rank.status.value_or(0) != 0 && !was_waiting(rank); });
  }
  return found == ranks.end() ? -1 : static_cast<int>(found - ranks.begin());
}

struct Blame {
  int culprit;
  /// The rank that named it, or -1.
  int accuser = -1;
};

Blame follow_blame(const std::vector<RankState>& ranks, int first_seen) {
  Blame blame{first_seen};
  std::vector<bool> visited(ranks.size());
  while (was_waiting(ranks[blame.culprit]) && !ranks[blame.culprit].stopped) {
    visited[blame.culprit] = true;
    const auto& error = ranks[blame.culprit].error;
    const int named = error ? error->peer : -1;
    const int next = named >= 0 ? named : likely_culprit(ranks);
    if (next < 0 || visited[next]) break;
    blame = {next, named >= 0 ? blame.culprit : -1};
  }
  return blame;
}

/// How it failed, to follow "rank N".
std::pair<Kind, std::string> describe(const RankState& rank, const std::optional<RankError>& accusation,
                                      int accuser) {
  const std::string quote = accusation ? fmt::format("; rank {} says: {}", accuser, accusation->message) : "";
  if (rank.stopped) return {Kind::timed_out, "is stopped by a signal, so the job timed out" + quote};
  if (rank.stuck_for > 0) {
    return {Kind::timed_out, fmt::format("timed out: stuck for {:g} s{}{}", rank.stuck_for,
                                         rank.position.empty() ? "" : " at ", rank.position)};
  }
  if (rank.error) {
    const bool late = rank.error->code == ErrorCode::timeout;
    return {late ? Kind::timed_out : Kind::failed,
            fmt::format("failed ({}): {}", name_of(rank.error->code), rank.error->message)};
  }
  if (rank.status.value_or(0) != 0) return {Kind::failed, describe_ending(rank.status.value_or(0))};
  if (rank.status) return {Kind::failed, "exited with status 0 while it was still needed" + quote};
  if (accusation && accusation->code == ErrorCode::timeout)
    return {Kind::timed_out, "hung, so the job timed out" + quote};
  return {Kind::failed, "left the job" + quote};
}

}  // namespace

std::optional<RankError> RankError::parse(std::string_view text, int ranks) {
  for (const ErrorCode code : enumerators<ErrorCode, ErrorCode::aborted>()) {
    const std::string start = fmt::format("{} ", name_of(code));
    if (!text.starts_with(start)) continue;
    const std::string_view rest = text.substr(start.size());
    const std::size_t gap = rest.find(' ');
    const auto peer = to_integer(rest.substr(0, gap));
    if (gap == std::string_view::npos || !peer || *peer < -1 || *peer >= ranks) break;
    return RankError{code, static_cast<int>(*peer), std::string(rest.substr(gap + 1))};
  }
  return std::nullopt;
}

Outcome interrupted_by(int signal) { return {Kind::interrupted, "interrupted by " + signal_name(signal)}; }

Outcome first_cause(const std::vector<RankState>& ranks, int first_seen) {
  const auto [rank, accuser] = follow_blame(ranks, first_seen);
  const RankState& culprit = ranks[rank];
  const auto [kind, what] = describe(culprit, accuser < 0 ? std::nullopt : ranks[accuser].error, accuser);
  const int status = culprit.status && WIFEXITED(*culprit.status) ? WEXITSTATUS(*culprit.status) : -1;
  return {.kind = status == unavailable_status ? Kind::unavailable : kind,
          .cause = fmt::format("rank {} {}", rank, what),
          .rank = rank,
          .status = status};
}

}  // namespace lockstep::launch
