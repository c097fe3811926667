#include "suites/conformance/judge/crew.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "launch/job.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"
#include "suites/conformance/cases/layout.hpp"
#include "suites/conformance/worker/worker.hpp"

namespace lockstep::conformance {
namespace {

using Queue = std::deque<const Case*>;

/// The life of one set of workers. It takes cases off the queue, and puts back those it did not get to.
class Shift {
 public:
  Shift(const Crew& crew, int ranks, Queue& queue, const Crew::Wanted& wanted, const Crew::Judge& judge)
      : crew_(crew),
        ranks_(static_cast<std::size_t>(ranks)),
        queue_(queue),
        wanted_(wanted),
        judge_(judge),
        seats_(ranks_),
        testimonies_(ranks_),
        last_words_(ranks_) {}

  Outcome work(Survey* survey) {
    survey_ = survey;
    Job job{.ranks = static_cast<int>(ranks_),
            .options = crew_.options,
            .variables = crew_.variables,
            .cluster = crew_.cluster};
    job.on_store = [this](const std::shared_ptr<Store>& store) { board_ = store; };
    // One rank may still be inspecting a large case while the others wait in a later one.
    Seconds timeout = crew_.timeout;
    for (const Case* c : queue_) timeout = std::max(timeout, time_for(*c, crew_.timeout));
    // The watchdog bounds a call. The engine's own timeout must also cover start-up, which is slower.
    job.options.timeout = std::max(timeout, start_up_timeout);
    job.command = worker_command(worker_name, Record()
                                                  .set("ranks", ranks_)
                                                  .set("ours", crew_.ours)
                                                  .set("timeout", timeout.count())
                                                  .set("apart", crew_.keeps_cases_apart)
                                                  .set("survey", survey != nullptr));
    job.on_record = [this](int rank, const Record& record) {
      receive(static_cast<std::size_t>(rank), record);
    };
    job.on_line = [this](int rank, bool, std::string_view line) { overhear(rank, line); };
    const Outcome outcome = run_job(job);
    if (outcome.kind == Outcome::Kind::interrupted) throw Interrupted{};
    return outcome;
  }

  /// Lays a failed job to its case, which is `first` if the workers never began one.
  void attribute(const Outcome& outcome, const Case& first) {
    const Finding finding = finding_of(outcome);
    if (handed_.empty()) return judge_(last_ != nullptr ? *last_ : first, {{finding}});
    // A hang is in the oldest call that some rank has not finished; others may be in a later one.
    const bool own_place = finding.rank >= 0 && !finding.fits(Symptom::hang);
    const std::size_t place = own_place ? testimonies_[static_cast<std::size_t>(finding.rank)].size() : 0;
    const auto culprit = handed_.begin() + static_cast<std::ptrdiff_t>(std::min(place, handed_.size() - 1));
    const Case& c = **culprit;
    handed_.erase(culprit);
    queue_.insert(queue_.begin(), handed_.begin(), handed_.end());
    judge_(c, {{finding}});
  }

  [[nodiscard]] Finding finding_of(const Outcome& outcome) const {
    Finding finding{{outcome.kind == Outcome::Kind::timed_out ? Symptom::hang : Symptom::crash},
                    outcome.rank,
                    "",
                    outcome.cause};
    if (finding.detail.empty()) finding.detail = "the ranks exited before they had finished";
    const bool died_first = outcome.rank >= 0 && outcome.status < 0 && outcome.kind == Outcome::Kind::failed;
    // Once a watchdog or a signal has ended one rank, the others' errors only echo that.
    if (error_ && !died_first && (error_->fits(Symptom::hang) || !finding.fits(Symptom::hang)))
      finding = *error_;
    if (finding.rank >= 0) {
      const auto rank = static_cast<std::size_t>(finding.rank);
      finding.host = seats_[rank].host;
      if (finding.fits(Symptom::crash) && !last_words_[rank].empty())
        finding.detail += "; it said: " + last_words_[rank];
    }
    for (std::size_t rank = 0; finding.fits(Symptom::hang) && rank < outcome.positions.size(); ++rank) {
      finding.detail += fmt::format("\nrank {} was last in {}", rank, outcome.positions[rank]);
    }
    if (!started()) finding.symptoms = {Symptom::no_start};
    return finding;
  }

  [[nodiscard]] bool started() const { return ready_ == ranks_; }
  /// A library that calls exit(0) ends a job that looks finished.
  [[nodiscard]] bool owes_verdicts() const { return !handed_.empty(); }

 private:
  void receive(std::size_t rank, const Record& record) {
    const std::string kind = record.kind();
    if (kind == "ready") {
      seats_.at(rank) = {record.text("host"), record.text("clock")};
      if (++ready_ == ranks_) hand_out();
    } else if (kind == "survey") {
      const std::vector<std::string> objections = record.texts("objections");
      for (std::size_t i = 0; const std::string& text : record.texts("cases")) {
        survey_->answers.push_back({parse_case(text), objections.at(i++)});
      }
    } else if (kind == "reach") {
      survey_->reaches_device = record.flag("device");
    } else if (kind == "error") {
      if (!error_)
        error_ = {{record.flag("timeout") ? Symptom::hang : Symptom::error},
                  static_cast<int>(rank),
                  "",
                  record.text("message")};
    } else {
      testimonies_.at(rank).push_back(Testimony::from(record));
      if (std::ranges::none_of(testimonies_, &std::deque<Testimony>::empty)) conclude();
    }
  }

  /// Keeps the first line that a rank prints in a case: with a crash, that is the reason and the rest a
  /// trace.
  void overhear(int rank, std::string_view line) {
    if (rank < 0 || static_cast<std::size_t>(rank) >= ranks_) return;
    std::string& words = last_words_[static_cast<std::size_t>(rank)];
    if (words.empty()) words = trim(line).substr(0, 300);
  }

  void conclude() {
    std::vector<Testimony> all;
    for (std::deque<Testimony>& waiting : testimonies_) {
      all.push_back(std::move(waiting.front()));
      waiting.pop_front();
    }
    last_ = handed_.front();
    handed_.pop_front();
    judge_(*last_, verdict_of(all, seats_));
    if (handed_.empty()) hand_out();
  }

  void hand_out() {
    constexpr std::size_t batch_size = 32;
    std::string batch;
    for (; !queue_.empty() && handed_.size() < batch_size; queue_.pop_front()) {
      if (!wanted_(*queue_.front())) continue;
      handed_.push_back(queue_.front());
      batch += to_text(*queue_.front()) + '\n';
    }
    std::ranges::fill(last_words_, "");
    board_->set(batch_key(batches_++), batch);
  }

  const Crew& crew_;
  std::size_t ranks_;
  Queue& queue_;
  const Crew::Wanted& wanted_;
  const Crew::Judge& judge_;
  Survey* survey_ = nullptr;

  std::shared_ptr<Store> board_;
  std::vector<Seat> seats_;
  std::size_t ready_ = 0;
  std::int64_t batches_ = 0;
  /// Handed out and not yet judged, and what each rank has said of them so far.
  Queue handed_;
  std::vector<std::deque<Testimony>> testimonies_;
  const Case* last_ = nullptr;
  std::optional<Finding> error_;
  std::vector<std::string> last_words_;
};

}  // namespace

Seconds time_for(const Case& c, Seconds timeout) {
  constexpr std::uint64_t bytes_in_one_timeout = 512 << 20;
  // More ranks than these come with cores of their own, and a case that does not fit in memory is never run.
  constexpr int most_sharing = 16;
  static const std::uint64_t memory = total_memory();
  const std::uint64_t bytes = bytes_at_once(c) * static_cast<std::uint64_t>(std::min(c.ranks, most_sharing));
  const std::uint64_t timeouts = 1 + std::min(bytes, memory) / bytes_in_one_timeout;
  return std::min(timeout * static_cast<double>(timeouts), Deadline::longest);
}

Survey Crew::survey(int ranks) const {
  Queue nothing;
  const Wanted wanted;
  const Judge judge;
  Survey survey;
  Shift shift(*this, ranks, nothing, wanted, judge);
  const Outcome outcome = shift.work(&survey);
  if (!shift.started()) survey.failure = shift.finding_of(outcome);
  return survey;
}

void Crew::run(std::span<const Case> cases, const Wanted& wanted, const Judge& judge) const {
  for (auto next = cases.begin(); next != cases.end();) {
    const int ranks = next->ranks;
    Queue queue;
    while (next != cases.end() && next->ranks == ranks) queue.push_back(&*next++);
    while (!queue.empty()) {
      const Case& first = *queue.front();
      if (!wanted(first)) {
        queue.pop_front();
        continue;
      }
      Shift shift(*this, ranks, queue, wanted, judge);
      const Outcome outcome = shift.work(nullptr);
      if (outcome.kind != Outcome::Kind::finished || !shift.started() || shift.owes_verdicts())
        shift.attribute(outcome, first);
      if (!shift.started()) break;
    }
  }
}

}  // namespace lockstep::conformance
