#include "launch/pools/vendor_launch.hpp"

#include <algorithm>

#include "lib/fail.hpp"

namespace lockstep::launch {
namespace {

/// Once one host's ranks have gone down: for the launcher to say why, or for the host at fault to show.
constexpr Seconds time_to_explain{1};

const std::string& address_of_share(const PoolShare& share) { return share.ranks.address; }

}  // namespace

VendorLaunch::VendorLaunch(std::string name, const std::vector<PoolShare>& shares,
                           std::optional<Seconds> time_to_start)
    : name_(std::move(name)) {
  for (const PoolShare& share : shares) {
    if (failure_.empty()) add(share);
  }
  if (!failure_.empty()) return;
  StartRanks first = shares_.front().ranks;
  if (time_to_start) {
    start_deadline_.emplace(*time_to_start);
    for (const PoolShare& share : shares_)
      first.vendor_hosts.push_back({share.ranks.address, share.ranks.count});
  }
  shares_.front().pool->start(first);
}

// The vendor has one daemon for each address, so of two names for one host the first takes all its ranks.
void VendorLaunch::add(const PoolShare& share) {
  unstarted_ += share.ranks.count;
  const auto same = std::ranges::find(shares_, share.ranks.address, address_of_share);
  if (same == shares_.end()) {
    shares_.push_back(share);
  } else if (same + 1 == shares_.end() && same->pool->identity() == share.pool->identity()) {
    same->ranks.count += share.ranks.count;
    same->ranks.slots += share.ranks.slots;
  } else {
    failure_ =
        fmt::format("{} and {} are both {}, which {} takes for one host; name it once, or give --interface",
                    same->pool->host().name, share.pool->host().name, share.ranks.address, name_);
  }
}

void VendorLaunch::note(const RankChanged& change) {
  if (change.status == 0 && first_to_end_ < 0) first_to_end_ = change.rank;
}

void VendorLaunch::note(const DaemonWanted& request) {
  const auto share = std::ranges::find(shares_, request.address, address_of_share);
  if (share == shares_.end()) {
    failure_ = fmt::format("{} asked for the host '{}', which is none of the job's", name_, request.address);
  } else if (share->pool->state() == RankPool::State::ready) {
    share->ranks.daemon = request.command;
    share->pool->start(share->ranks);
  }
}

// The launcher and its daemons follow each other down. One that was killed is the cause, and failing that the
// launcher's status says most.
void VendorLaunch::note(const RankPool& pool, const VendorExited& exit) {
  if (!explanation_due_) explanation_due_.emplace(time_to_explain);
  const bool is_launcher = &pool == shares_.front().pool;
  const int weight = WIFSIGNALED(exit.status) ? 4 : exit.status == 0 ? 1 : is_launcher ? 3 : 2;
  if (weight <= exit_weight_) return;
  exit_weight_ = weight;
  exit_ = fmt::format("{}{}{} {}", is_launcher ? "" : "the daemon of ", name_,
                      start_deadline_ ? " on " + pool.host().name : "", describe_ending(exit.status));
}

std::string VendorLaunch::failure() const {
  if (!failure_.empty()) return failure_;
  if (explanation_due_) {
    const auto is_running = [](const PoolShare& share) { return share.pool->has_running(); };
    if (!explanation_due_->passed() && std::ranges::any_of(shares_, is_running)) return {};
    if (first_to_end_ >= 0)
      return fmt::format("rank {} exited before the others, and then {}", first_to_end_, exit_);
    return exit_ + (unstarted_ == 0 ? " and took the ranks with it" : " without starting the ranks");
  }
  if (!start_deadline_ || !start_deadline_->passed() || unstarted_ == 0) return {};
  return fmt::format("{} did not start the ranks within {:g} s; can every host reach {} at {}?", name_,
                     start_deadline_->seconds(), shares_.front().pool->host().name,
                     shares_.front().ranks.address);
}

}  // namespace lockstep::launch
