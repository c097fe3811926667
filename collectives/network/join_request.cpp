#include "collectives/transports/arrival.hpp"

#include <unistd.h>

#include <cstring>
#include <map>

#include "lib/fail.hpp"
#include "lib/hash.hpp"
#include "lib/os/machine.hpp"

namespace lockstep {
namespace {

constexpr std::size_t secret_length = 32;
constexpr char accepted = '+';
constexpr char refused = '-';

std::string disagreement(const Arrival& first, const Arrival& other, int rank) {
  if (other.version != first.version)
    return fmt::format("ranks 0 and {} run different versions of Lockstep", rank);
  if (other.size != first.size) {
    return fmt::format("rank 0 expects {} ranks, but rank {} expects {}", first.size, rank, other.size);
  }
  if (other.method != first.method) {
    return fmt::format("rank 0 asked for method '{}', but rank {} for '{}'", first.method.data(), rank,
                       other.method.data());
  }
  if (other.tuning != first.tuning) return fmt::format("ranks 0 and {} have different tuning tables", rank);
  return {};
}

}  // namespace

Arrival Arrival::of(const Meeting& meeting, Member self) {
  Arrival arrival{.size = meeting.size, .tuning = meeting.tuning, .quota = cpu_quota(), .member = self};
  arrival.member.pid = getpid();
  meeting.method.copy(arrival.method.data(), arrival.method.size() - 1);
  const std::string machine = host_identity();
  arrival.machine = digest(machine.data(), machine.size());
  arrival.host = digest(meeting.host_label.data(), meeting.host_label.size(), arrival.machine);
  for (const int cpu : allowed_cpus()) arrival.cpus.set(static_cast<std::size_t>(cpu) % arrival.cpus.size());
  return arrival;
}

Arrival Arrival::decode(const std::string& bytes) {
  Arrival arrival{.version = 0};
  if (bytes.size() == sizeof arrival) std::memcpy(&arrival, bytes.data(), sizeof arrival);
  arrival.method.back() = '\0';
  return arrival;
}

std::string Arrival::encode() const { return {reinterpret_cast<const char*>(this), sizeof *this}; }

std::string arrival_key(const Meeting& meeting, int rank) {
  return fmt::format("{}rank/{}", meeting.prefix, rank);
}

std::string verdict_key(const Meeting& meeting) { return meeting.prefix + "roster"; }

std::string acceptance(const std::string& secret, const std::vector<Arrival>& arrivals) {
  struct Machine {
    decltype(Arrival::cpus) cpus;
    int ranks = 0;
  };
  std::map<std::uint64_t, Machine> machines;
  for (const Arrival& arrival : arrivals) {
    machines[arrival.machine].cpus |= arrival.cpus;
    ++machines[arrival.machine].ranks;
  }
  std::map<std::uint64_t, int> hosts;
  std::string verdict = accepted + secret;
  for (const Arrival& arrival : arrivals) {
    const Machine& machine = machines[arrival.machine];
    Member member = arrival.member;
    member.host = hosts.emplace(arrival.host, static_cast<int>(hosts.size())).first->second;
    member.has_core =
        std::min(static_cast<int>(machine.cpus.count()), arrival.quota) >= machine.ranks ? 1 : 0;
    verdict.append(reinterpret_cast<const char*>(&member), sizeof member);
  }
  return verdict;
}

std::size_t acceptance_bytes(int size) {
  return 1 + secret_length + static_cast<std::size_t>(size) * sizeof(Member);
}

std::string refusal(int culprit, ErrorCode code, const std::string& reason) {
  return fmt::format("{}{}{} {}", refused, static_cast<char>('a' + static_cast<int>(code)), culprit, reason);
}

std::string refusal_of_absentee(const Meeting& meeting, int rank) {
  return refusal(
      rank, ErrorCode::timeout,
      fmt::format("rank {} of {} did not join within {:g} s", rank, meeting.size, meeting.timeout.count()));
}

std::string refusal_of_misfit(const Arrival& first, const Arrival& other, int rank) {
  const std::string problem = disagreement(first, other, rank);
  return problem.empty() ? problem : refusal(rank, ErrorCode::mismatch, problem);
}

void throw_verdict(const Meeting& meeting, const std::string& verdict) {
  if (!verdict.starts_with(refused)) {
    blame(0, ErrorCode::mismatch, "rank {} expects {} ranks, and rank 0 does not", meeting.rank,
          meeting.size);
  }
  const auto code = static_cast<ErrorCode>(verdict.at(1) - 'a');
  const int culprit = std::stoi(verdict.substr(2));
  blame(code == ErrorCode::mismatch && culprit == meeting.rank ? 0 : culprit, code, "{}",
        verdict.substr(verdict.find(' ') + 1));
}

Roster roster_in(const Meeting& meeting, const std::string& verdict) {
  if (!verdict.starts_with(accepted) || verdict.size() != acceptance_bytes(meeting.size))
    throw_verdict(meeting, verdict);
  Roster roster{meeting.rank, std::vector<Member>(static_cast<std::size_t>(meeting.size)),
                verdict.substr(1, secret_length)};
  std::memcpy(roster.members.data(), verdict.data() + 1 + secret_length,
              roster.members.size() * sizeof(Member));
  return roster;
}

}  // namespace lockstep
