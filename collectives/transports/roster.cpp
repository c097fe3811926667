#include "collectives/transports/roster.hpp"

#include <unistd.h>

#include <array>
#include <bitset>
#include <cstring>
#include <map>

#include "lib/fail.hpp"
#include "lib/hash.hpp"
#include "lib/os/machine.hpp"
#include "lib/token.hpp"

namespace lockstep {
namespace {

/// Raise it with any change to what ranks send each other, or to which algorithm they choose.
constexpr std::uint32_t wire_version = 1;
constexpr std::size_t secret_length = 32;
constexpr char accepted = '+';
constexpr char refused = '-';

using CpuSet = std::bitset<1024>;

struct Arrival {
  std::uint32_t version = wire_version;
  std::int32_t size = 0;
  std::array<char, 64> method{};
  std::uint64_t tuning = 0;
  std::uint64_t machine = 0;
  std::uint64_t host = 0;
  CpuSet cpus;
  std::int32_t quota = 0;
  Member member;
};

std::string arrival_key(const Meeting& meeting, int rank) {
  return fmt::format("{}rank/{}", meeting.prefix, rank);
}

Arrival describe_self(const Meeting& meeting, Member self) {
  Arrival arrival{.size = meeting.size, .tuning = meeting.tuning, .quota = cpu_quota(), .member = self};
  arrival.member.pid = getpid();
  meeting.method.copy(arrival.method.data(), arrival.method.size() - 1);
  const std::string machine = host_identity();
  arrival.machine = digest(machine.data(), machine.size());
  arrival.host = digest(meeting.host_label.data(), meeting.host_label.size(), arrival.machine);
  for (const int cpu : allowed_cpus()) arrival.cpus.set(static_cast<std::size_t>(cpu) % arrival.cpus.size());
  return arrival;
}

[[noreturn]] void blame_absentee(const Meeting& meeting, int rank) {
  blame(rank, ErrorCode::timeout, "rank {} of {} did not join within {:g} s", rank, meeting.size,
        meeting.timeout.count());
}

/// Empty when the rank fits in with rank 0.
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

std::string list_members(const std::vector<Arrival>& arrivals) {
  struct Machine {
    CpuSet cpus;
    int ranks = 0;
  };
  std::map<std::uint64_t, Machine> machines;
  for (const Arrival& arrival : arrivals) {
    machines[arrival.machine].cpus |= arrival.cpus;
    ++machines[arrival.machine].ranks;
  }
  std::map<std::uint64_t, int> hosts;
  std::string list;
  for (const Arrival& arrival : arrivals) {
    const Machine& machine = machines[arrival.machine];
    Member member = arrival.member;
    member.host = hosts.emplace(arrival.host, static_cast<int>(hosts.size())).first->second;
    member.has_core =
        std::min(static_cast<int>(machine.cpus.count()), arrival.quota) >= machine.ranks ? 1 : 0;
    list.append(reinterpret_cast<const char*>(&member), sizeof member);
  }
  return list;
}

/// Rank 0's part: the secret and the members, or a rank and what is wrong with it.
std::string gather_verdict(const Meeting& meeting, const Arrival& self) {
  const Deadline deadline(meeting.timeout);
  std::vector<Arrival> arrivals{self};
  for (int rank = 1; rank < meeting.size; ++rank) {
    const auto bytes = meeting.store.wait(arrival_key(meeting, rank), deadline.left());
    if (!bytes) blame_absentee(meeting, rank);
    Arrival arrival{.version = 0};
    if (bytes->size() == sizeof arrival) std::memcpy(&arrival, bytes->data(), sizeof arrival);
    arrival.method.back() = '\0';
    const std::string problem = disagreement(self, arrival, rank);
    if (!problem.empty()) return fmt::format("{}{} {}", refused, rank, problem);
    arrivals.push_back(arrival);
  }
  return accepted + random_token() + list_members(arrivals);
}

std::string await_verdict(const Meeting& meeting, const Arrival& self) {
  meeting.store.set(arrival_key(meeting, meeting.rank), {reinterpret_cast<const char*>(&self), sizeof self});
  if (auto verdict = meeting.store.wait(meeting.prefix + "roster", meeting.timeout)) return *verdict;
  for (int rank = 1; rank < meeting.size; ++rank) {
    if (!meeting.store.wait(arrival_key(meeting, rank), Seconds(0))) blame_absentee(meeting, rank);
  }
  blame_absentee(meeting, 0);
}

}  // namespace

std::vector<int> Roster::hosts() const {
  std::vector<int> numbers;
  numbers.reserve(members.size());
  for (const Member& member : members) numbers.push_back(member.host);
  return numbers;
}

Roster meet(const Meeting& meeting, Member self) {
  const Arrival arrival = describe_self(meeting, self);
  const std::string verdict =
      meeting.rank == 0 ? gather_verdict(meeting, arrival) : await_verdict(meeting, arrival);
  if (meeting.rank == 0) meeting.store.set(meeting.prefix + "roster", verdict);
  if (verdict.starts_with(refused)) {
    const int odd_one = std::stoi(verdict.substr(1));
    blame(odd_one == meeting.rank ? 0 : odd_one, ErrorCode::mismatch, "{}",
          verdict.substr(verdict.find(' ') + 1));
  }
  Roster roster{meeting.rank, std::vector<Member>(static_cast<std::size_t>(meeting.size))};
  const std::size_t list_bytes = roster.members.size() * sizeof(Member);
  if (verdict.size() != 1 + secret_length + list_bytes) {
    blame(0, ErrorCode::mismatch, "rank {} expects {} ranks, and rank 0 does not", meeting.rank,
          meeting.size);
  }
  roster.secret = verdict.substr(1, secret_length);
  std::memcpy(roster.members.data(), verdict.data() + 1 + secret_length, list_bytes);
  return roster;
}

}  // namespace lockstep
