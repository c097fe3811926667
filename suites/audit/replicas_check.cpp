// Replicas hold the same weights, optimizer state and buffers at the start and after every step.
#include <fmt/core.h>

#include <algorithm>

#include "suites/audit/check.hpp"

namespace lockstep::audit {
namespace {

using Group = std::vector<const Replica*>;

/// The replicas that recorded a state, grouped by it.
std::vector<Group> groups_of(const MergedStep& merged) {
  std::vector<Group> groups;
  for (const Replica& replica : merged.replicas) {
    if (!is_recorded(replica.commit.state)) continue;
    const auto group = std::ranges::find_if(groups, [&](const Group& g) {
      return !first_difference(g.front()->commit.state, replica.commit.state);
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(&replica);
  }
  return groups;
}

class ReplicasCheck final : public Check {
 public:
  void see(const MergedStep& merged) override {
    if (!merged.is_start && merged.replicas.size() > 1) note_coverage(merged);
    std::vector<Group> groups = groups_of(merged);
    if (groups.empty()) return;
    for (const Replica& replica : merged.replicas) {
      if (is_recorded(replica.commit.state)) continue;
      findings.miss({merged.step, replica.rank, "it has no digests, and other ranks have",
                     "the ranks do not sample the same steps"});
    }
    if (groups.size() > 1) return blame(merged, groups);
    agreed_step_ = merged.step;
    agreed_weights_ = groups[0][0]->commit.state.weights;
    if (!merged.is_start && groups[0].size() > 1 && !agreed_weights_.empty()) {
      ++steps_;
      compared_step_ = merged.step;
    }
  }

  Verdict conclude() override {
    if (!several_) return findings.or_else(Status::skip, "no step was made by more than one rank");
    if (steps_ == 0) {
      findings.miss({.message = "no weights were compared: no step has their digests on two ranks",
                     .cause = "the weights are sharded, as under FSDP, or the job does not record them"});
    }
    return findings.or_else(Status::pass, fmt::format("equal after {} with digests, the last being step {}",
                                                      counted(steps_, "step"), compared_step_));
  }

 private:
  void note_coverage(const MergedStep& merged) {
    several_ = true;
    if (merged.job->unread_weights.empty()) return;
    findings.miss({.message = "the recorder cannot read this weight, so it was not compared",
                   .cause = "it is sharded, as under FSDP or tensor parallelism, or holds no numbers",
                   .tensor = merged.job->unread_weights});
  }

  [[nodiscard]] bool stood_still(const Replica& replica) const {
    if (missed_update(replica.commit)) return true;
    return !agreed_weights_.empty() && !first_change(agreed_weights_, replica.commit.state.weights);
  }

  /// The largest group is taken to be right. Between equals, one whose weights moved; then the lowest rank's.
  void blame(const MergedStep& merged, std::vector<Group>& groups) {
    std::ranges::stable_sort(groups, std::greater<>(), [&](const Group& group) {
      return std::pair(group.size(), !merged.is_start && !stood_still(*group.front()));
    });
    const Replica& right = *groups[0].front();
    const Replica& odd = *groups[1].front();
    const Difference difference =
        first_difference(right.commit.state, odd.commit.state).value_or(Difference{});
    std::string message = fmt::format("differs from rank {} in the {}", right.rank, difference.part);
    if (groups.size() > 2) message += fmt::format(", and the ranks hold {} different states", groups.size());
    if (merged.is_start) {
      message += fmt::format(" as generation {} starts", merged.job->generation);
    } else if (agreed_step_ >= 0 && agreed_step_ < merged.step - 1) {
      message += fmt::format("; they were last seen equal at step {}", agreed_step_);
    }
    findings.fail(
        {merged.step, odd.rank, message,
         merged.is_start ? cause_at_start(merged, difference) : cause_in_step(right, odd, difference),
         difference.tensor});
  }

  static const char* cause_at_start(const MergedStep& merged, const Difference& difference) {
    if (difference.part == "optimizer") return "the optimizer's state was not synchronised with the weights";
    if (merged.step == 0)
      return "the replicas were never synchronised: they were not initialised from rank 0";
    return "the state was not synchronised after the reset";
  }

  [[nodiscard]] const char* cause_in_step(const Replica& right, const Replica& odd,
                                          const Difference& difference) const {
    const history::Commit& a = right.commit;
    const history::Commit& b = odd.commit;
    constexpr const char* missed = "this rank missed the optimizer step, as one that had no batch may";
    if (missed_update(b) && !a.skipped) return missed;
    if (a.skipped != b.skipped) return "some ranks skipped the update and others applied it";
    if (difference.part == "buffers")
      return "buffers, such as BatchNorm's running statistics, are not synchronised";
    if (difference.part == "optimizer") return "the optimizer's state is not synchronised";
    if (stood_still(odd)) return missed;
    if (differ(a.gradient_norm, b.gradient_norm)) {
      return "the gradients were not reduced, or not all of them, so the replicas train apart: a model or "
             "optimizer that was never wrapped, or an update under no_sync";
    }
    if (differ(a.rate, b.rate)) return "the ranks used different learning rates";
    if (!a.gradient_norm || !b.gradient_norm) return "the gradients were not reduced, or the updates differ";
    return "equal gradients gave different updates: unequal optimizer state, or corrupted memory";
  }

  bool several_ = false;
  std::int64_t steps_ = 0;
  std::int64_t compared_step_ = 0;
  std::int64_t agreed_step_ = -1;
  std::vector<history::Digest> agreed_weights_;
};

}  // namespace

std::unique_ptr<Check> make_replicas_check() { return std::make_unique<ReplicasCheck>(); }

}  // namespace lockstep::audit
