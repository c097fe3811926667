// Every sample is used once an epoch. An epoch that was not seen whole is judged for repeats only.
#include <fmt/core.h>

#include <algorithm>
#include <bitset>
#include <map>

#include "suites/checks/audit/check.hpp"

namespace lockstep::audit {
namespace {

/// A bit for each sample of the data set, however many steps there are.
class SampleSet {
 public:
  /// False if it was there already.
  bool insert(std::int64_t sample) {
    auto bit = pages_[sample / page][sample % page];
    if (bit) return false;
    bit = true;
    ++size_;
    return true;
  }

  [[nodiscard]] std::int64_t size() const { return size_; }

 private:
  static constexpr std::int64_t page = 4096;
  std::map<std::int64_t, std::bitset<page>> pages_;
  std::int64_t size_ = 0;
};

struct Epoch {
  std::int64_t number = 0;
  /// Whether all its steps so far were seen on all ranks.
  bool whole = true;
  std::int64_t last_step = 0;
  std::int64_t repeats = 0;
  bool had_reset = false;
  /// By the job's own word.
  bool ended = false;
  SampleSet used;
};

struct Use {
  std::int64_t epoch;
  int rank;
  const std::vector<std::int64_t>* samples;
};

/// By epoch, since a window may straddle two.
std::vector<Use> uses_in(const Moment& moment) {
  std::vector<Use> uses;
  for (const Work& work : moment.work) {
    for (const history::Intent& intent : work.intents) {
      if (intent.epoch && intent.samples) uses.push_back({*intent.epoch, work.rank, &*intent.samples});
    }
  }
  std::ranges::stable_sort(uses, {}, &Use::epoch);
  return uses;
}

class Samples final : public Check {
 public:
  void see(const Moment& moment) override {
    if (moment.after_gap) lose_track();
    if (moment.is_start) {
      just_reset_ = moment.step > 0;
      epoch_.had_reset = epoch_.had_reset || just_reset_;
      return;
    }
    const std::vector<Use> uses = uses_in(moment);
    const bool known = is_known(moment, uses);
    if (!known) lose_track();
    for (const Use& use : uses) {
      if (use.samples->empty()) continue;
      if (!started_ || use.epoch != epoch_.number) begin_epoch(moment, use);
      count(moment, use, uses);
    }
    epoch_.ended = moment.commit().ends_epoch;
    lost_track_ = !known;
    just_reset_ = false;
  }

  Verdict conclude() override {
    if (!started_) return Findings().or_else(Status::skip, "no samples with their epoch were recorded");
    if (epoch_.ended || epoch_.used.size() == expected_) end_epoch();
    std::string summary = fmt::format("no repeats in {}", counted(epochs_, "epoch"));
    if (!expected_) {
      summary += "; not checked for losses, as an epoch's size was not recorded";
    } else if (whole_epochs_ > 0) {
      summary += fmt::format(", and all {} samples in the {} seen whole", *expected_, whole_epochs_);
    } else {
      summary += "; none was seen whole, so not checked for losses";
    }
    return findings.or_else(Status::pass, summary);
  }

 private:
  void lose_track() {
    lost_track_ = true;
    epoch_.whole = false;
  }

  bool is_known(const Moment& moment, const std::vector<Use>& uses) {
    std::vector<int> listed(uses.size());
    std::ranges::transform(uses, listed.begin(), &Use::rank);
    std::ranges::sort(listed);
    for (const Work& work : moment.work) {
      if (std::ranges::binary_search(listed, work.rank)) continue;
      findings.miss({moment.step, work.rank, "it lists no samples, and the job does elsewhere",
                     "this rank does not record its samples; one that has none records an empty list"});
      return false;
    }
    return moment.whole();
  }

  void begin_epoch(const Moment& moment, const Use& use) {
    if (started_ && use.epoch < epoch_.number) {
      findings.fail(
          {moment.step, use.rank,
           fmt::format("it is back in epoch {}, after epoch {}", use.epoch, epoch_.number),
           just_reset_ ? "the epoch was not restored at the restart" : "the ranks are in different epochs"});
    }
    if (started_) end_epoch();
    if (started_ && !lost_track_ && use.epoch > epoch_.number + 1) {
      findings.fail({moment.step, use.rank,
                     fmt::format("epoch {} follows epoch {}", use.epoch, epoch_.number),
                     "the epoch was incremented twice, as before and again after a restart"});
    }
    epoch_ = {.number = use.epoch, .whole = !lost_track_, .had_reset = just_reset_};
    started_ = true;
    ++epochs_;
  }

  void end_epoch() {
    if (!epoch_.whole || !expected_) return;
    ++whole_epochs_;
    if (epoch_.used.size() == *expected_) return;
    findings.fail({epoch_.last_step, std::nullopt,
                   fmt::format("epoch {} ends here, having used {} of its {} samples", epoch_.number,
                               epoch_.used.size(), *expected_),
                   epoch_.had_reset ? "batches were skipped across the restart"
                                    : "a batch, a rank's share or the short last window was dropped"});
  }

  void count(const Moment& moment, const Use& use, const std::vector<Use>& uses) {
    expected_ = moment.job->epoch_samples;
    epoch_.last_step = moment.step;
    for (const std::int64_t sample : *use.samples) {
      if (epoch_.used.insert(sample) || ++epoch_.repeats <= moment.job->epoch_padding) continue;
      return findings.fail({moment.step, use.rank,
                            fmt::format("sample {} is used again in epoch {}", sample, use.epoch),
                            cause_of_repeat(sample, use, uses)});
    }
    if (expected_ && epoch_.used.size() > *expected_) {
      findings.fail({moment.step, use.rank,
                     fmt::format("epoch {} has more than its {} samples", use.epoch, *expected_),
                     "the recorded size of an epoch is wrong, or the ranks read different data sets"});
    }
  }

  [[nodiscard]] const char* cause_of_repeat(std::int64_t sample, const Use& use,
                                            const std::vector<Use>& uses) const {
    const bool shared = std::ranges::any_of(uses, [&](const Use& other) {
      return other.rank != use.rank && std::ranges::find(*other.samples, sample) != other.samples->end();
    });
    if (shared) return "the data is not divided among the ranks";
    if (epoch_.used.size() == expected_) {
      return just_reset_ ? "the epoch was committed before it was incremented, so the restart repeats it"
                         : "the epoch was not incremented, or the sampler pads it and that was not recorded";
    }
    if (epoch_.had_reset) return "the position in the data was not restored at the restart";
    return "a batch was replayed, or the ranks shuffle with different seeds";
  }

  Epoch epoch_;
  bool started_ = false;
  /// Whether samples may have gone unseen since the last step that was known in full.
  bool lost_track_ = false;
  bool just_reset_ = false;
  std::optional<std::int64_t> expected_;
  std::int64_t epochs_ = 0;
  std::int64_t whole_epochs_ = 0;
};

}  // namespace

std::unique_ptr<Check> make_samples_check() { return std::make_unique<Samples>(); }

}  // namespace lockstep::audit
