#include "suites/audit/lineage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace lockstep::audit {
namespace {

constexpr const char* lost_lines =
    "a file was cut short or edited, its disk was full, or the rest is in a lost host's lockstep-spool-*";

bool has_finished(const Stops::value_type& rank) { return rank.second.kind == Stop::Kind::finished; }

}  // namespace

std::optional<Moment> Lineage::next() {
  if (!ranks_.empty()) {
    const Generation& generation = generations_[started_ - 1];
    if (std::optional<Moment> moment = next_step(generation)) return moment;
    end_generation(generation);
  }
  if (started_ == generations_.size()) return std::nullopt;
  return start(generations_[started_++]);
}

Moment Lineage::start(const Generation& generation) {
  const history::Header& job = generation.job;
  Moment moment{.step = job.first_step - 1,
                .is_start = true,
                .job = &job,
                .generation = &generation,
                .undone = std::exchange(undone_, {})};
  for (const auto& [rank, path] : generation.files) {
    RankReader reader(path);
    history::Header header = reader.header().value_or(job);
    if (header.first_step != job.first_step) {
      findings_.fail({job.first_step, rank,
                      fmt::format("it starts generation {} at step {}, and rank {} at step {}",
                                  job.generation, header.first_step, job.rank, job.first_step),
                      "the step counter was not synchronised at the reset"});
    }
    moment.replicas.push_back({rank, {.step = moment.step, .state = std::move(header.state)}});
    std::optional<history::Step> first = reader.next();
    ranks_.push_back({rank, std::move(reader), std::move(first)});
  }
  if (std::ssize(ranks_) < job.ranks) {
    int rank = 0;
    while (generation.files.contains(rank)) ++rank;
    findings_.miss(
        {job.first_step, rank,
         fmt::format("its history is missing or empty (generation {} has {} of {})", job.generation,
                     ranks_.size(), job.ranks),
         "the rank did not record, or wrote to a folder on another host; gather all files in one"});
  }
  // A job that was resumed in a new folder has a past that is no part of the evidence.
  if (started_ == 1) last_step_ = moment.step;
  reach(moment, last_step_);
  moment.after_gap = moment.after_gap || (started_ == 1 && moment.step > 0);
  return moment;
}

std::optional<Moment> Lineage::next_step(const Generation& generation) {
  for (;;) {
    std::optional<std::int64_t> step;
    for (const Rank& rank : ranks_) {
      if (rank.next && (!step || rank.next->number < *step)) step = rank.next->number;
    }
    if (!step) return std::nullopt;
    Moment moment = take(generation, *step);
    if (generation.rolled_back_from && *step >= *generation.rolled_back_from) {
      undone_ = std::move(moment.work);
      return std::nullopt;
    }
    if (moment.replicas.empty() || *step < generation.job.first_step) continue;
    if (straggler_) findings_.miss(*std::exchange(straggler_, std::nullopt));
    reach(moment, last_step_ + 1);
    note_absences(moment);
    ++steps_;
    return moment;
  }
}

Moment Lineage::take(const Generation& generation, std::int64_t step) {
  Moment moment{.step = step, .job = &generation.job, .generation = &generation};
  for (Rank& rank : ranks_) {
    if (!rank.next || rank.next->number != step) continue;
    moment.work.push_back({rank.number, std::move(rank.next->intents)});
    if (rank.next->commit)
      moment.replicas.push_back({rank.number, std::move(*rank.next->commit), rank.next->commits});
    rank.next = rank.reader.next();
  }
  return moment;
}

void Lineage::note_absences(Moment& moment) {
  if (moment.replicas.size() == ranks_.size()) return;
  for (const Rank& rank : ranks_) {
    if (std::ranges::binary_search(moment.replicas, rank.number, {}, &Replica::rank)) continue;
    // A script that exits to be restarted looks finished to its recorder.
    if (!rank.next && rank.reader.finished() && started_ == generations_.size()) {
      moment.retired = moment.retired.value_or(rank.number);
    } else if (!straggler_) {
      straggler_ = {moment.step, rank.number, "its history lacks this step, which other ranks committed",
                    lost_lines};
    }
  }
}

void Lineage::end_generation(const Generation& generation) {
  if (!generation.rolled_back_from) {
    for (const Rank& rank : ranks_) stops_[rank.number] = rank.reader.stop();
    // A job's last commits may be missing from a rank that died, but not if some rank saw the job to its end.
    if (straggler_ && std::ranges::any_of(stops_, has_finished)) findings_.miss(*straggler_);
  }
  straggler_.reset();
  ranks_.clear();
}

void Lineage::reach(Moment& moment, std::int64_t expected) {
  moment.after_gap = moment.step != expected;
  if (moment.after_gap) {
    const std::int64_t resumed = moment.is_start ? moment.step + 1 : moment.step;
    findings_.miss(
        {last_step_ + 1, std::nullopt,
         fmt::format("no rank committed it; the history goes on at step {}", resumed),
         moment.is_start ? "a generation's files are missing, or the restart jumped ahead" : lost_lines});
  }
  last_step_ = moment.step;
}

Verdict Lineage::evidence() const {
  Findings findings = findings_;
  std::vector<Finding> breaks;
  if (!generations_.empty() && !generations_.front().abandoned.empty()) {
    breaks.push_back(
        {.message = "the job began anew at step 1, and what came before is not judged: " +
                    describe(stops_in(generations_.front().abandoned)),
         .cause = "a restart lost all its state or had none saved, or a new job was given a used folder; "
                  "--unfinished judges the last start alone"});
  }
  if (!std::ranges::all_of(stops_, has_finished)) {
    breaks.push_back({.message = "the job has not finished: " + describe(stops_),
                      .cause = "it hung, crashed, was stopped or is still running, or its recording ended "
                               "early; --unfinished judges it as far as it got"});
  }
  if (steps_ == 0)
    findings.miss({.message = "no rank committed a step", .cause = "the job ended before its first update"});
  if (!unfinished_ && !breaks.empty()) findings.miss(breaks.front());

  std::string summary;
  if (steps_ > 0) {
    summary = fmt::format("steps {} to {} on {}", last_step_ - steps_ + 1, last_step_,
                          counted(generations_.back().job.ranks, "rank"));
  }
  if (generations_.size() > 1) summary += fmt::format(" at the end, in {} generations", generations_.size());
  Verdict verdict = findings.or_else(Status::pass, summary);
  // Whatever else was found, the reader wants to know where the ranks stopped.
  for (const Finding& found : breaks) {
    if (found.message != verdict.message) verdict.message += "; " + found.message;
  }
  return verdict;
}

}  // namespace lockstep::audit
