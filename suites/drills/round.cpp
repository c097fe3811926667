#include "suites/drills/round.hpp"

#include <algorithm>

#include "lib/counted.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::drill {
namespace {

using audit::Status;
using audit::Verdict;

/// The one that says most. Any fault parts a run from its reference, so that check speaks last. What a
/// reset did to the state or the samples shows in the step after it, and explains findings in the step
/// before.
std::optional<Verdict> most_telling(const audit::Report& report, Status status) {
  const auto order = [](const Verdict& verdict) {
    const bool explains = verdict.check == "resets" || verdict.check == "samples";
    return std::tuple(verdict.check == "reference", verdict.step.value_or(INT64_MAX) - (explains ? 1 : 0),
                      !explains);
  };
  std::optional<Verdict> best;
  for (const Verdict& verdict : report.verdicts) {
    if (verdict.status == status && (!best || order(verdict) < order(*best))) best = verdict;
  }
  return best;
}

/// The auditor compares two runs that may differ in anything. Ours differ only in their resets.
void blame_the_reset(Verdict& verdict, const Round& round) {
  const bool follows_reset = std::ranges::any_of(
      round.faults.outages(), [&](const Outage& outage) { return outage.step == verdict.step; });
  if (verdict.check != "reference" || !follows_reset || round.expected_digest.empty()) return;
  verdict.cause =
      "this is the first step after a reset, from the right state: work from before the reset went into it, "
      "such as a window that was not cleared";
}

Verdict verdict_on(const Round& round) {
  if (std::optional<Verdict> finding = most_telling(round.audit, Status::fail)) {
    blame_the_reset(*finding, round);
    return *finding;
  }
  if (round.outcome.kind != Outcome::Kind::finished) return {"job", Status::fail, round.outcome.cause};
  if (round.digest != round.expected_digest) {
    return {
        "digest", Status::fail,
        fmt::format("the weights' digest is {}, and {} without faults", round.digest, round.expected_digest)};
  }
  if (const Fault* missed = round.faults.pending()) {
    return {"script", Status::inconclusive, fmt::format("the fault {} never struck", missed->text()),
            "nothing was proved: the job ended before a worker on this host had that rank at that step and "
            "phase"};
  }
  if (const std::optional<Verdict> gap = most_telling(round.audit, Status::inconclusive)) return *gap;
  return {"", Status::pass,
          round.digest.empty() ? "the audit found nothing" : "the same bits as without faults"};
}

}  // namespace

void judge(Round& round, const audit::Settings& settings) {
  try {
    if (round.folder.empty()) refuse("no process of the job held a history open");
    round.audit = audit::audit_job(round.folder, settings);
  } catch (const Error& error) {
    round.audit.verdicts = {{"evidence", Status::inconclusive, error.what()}};
  }
  round.verdict = verdict_on(round);
}

std::vector<Record> records_of(const Round& round) {
  std::vector<Record> records;
  const auto add = [&](std::string_view kind) -> Record& {
    return records.emplace_back(kind).set("method", round.method).set("round", round.number);
  };
  for (const auto& [fault, step] : round.faults.injected()) {
    Record& record = add("fault").set("action", name_of(fault.action)).set("step", step);
    record.set("victims", std::vector<std::int64_t>(fault.ranks.begin(), fault.ranks.end()));
    record.set("phase", name_of(fault.phase)).set("delay_us", fault.delay.count());
  }
  for (const Outage& outage : round.faults.outages()) {
    Record& record = add("reset").set("step", outage.step).set("recovery_ms", 1000 * outage.time.count());
    record.set("ranks_before", outage.ranks_before).set("ranks_after", outage.ranks_after);
    if (outage.struck_step > outage.step) record.set("struck_step", outage.struck_step);
  }
  const Verdict& verdict = round.verdict;
  Record& record = add("drill").set("name", round.scenario).set("status", name_of(verdict.status));
  record.set("ranks", round.ranks).set("seed", round.seed).set("script", text_of(round.faults.script()));
  record.set("steps", round.steps).set("kills", round.faults.kills()).set("message", verdict.message);
  if (!round.recovery.empty()) record.set("recovery", round.recovery);
  if (!round.digest.empty()) record.set("weights_digest", round.digest);
  if (round.passed()) return records;
  record.set("repeat", round.repeat).set("failed_check", verdict.check);
  if (!verdict.cause.empty()) record.set("cause", verdict.cause);
  if (verdict.step) record.set("step", *verdict.step);
  if (verdict.rank) record.set("rank", *verdict.rank);
  if (!verdict.tensor.empty()) record.set("tensor", verdict.tensor);
  return records;
}

std::string describe(const Round& round) {
  std::vector<std::string> resets;
  for (const Outage& outage : round.faults.outages()) {
    resets.push_back(fmt::format("{} to {} in {:.0f} ms", outage.ranks_before, outage.ranks_after,
                                 1000 * outage.time.count()));
  }
  std::string text = fmt::format("{:<5} seed {:<3} {:<4}  {}  ({})", round.method, round.seed,
                                 round.passed() ? "pass" : "FAIL", text_of(round.faults.script()),
                                 resets.empty() ? "no reset" : "ranks " + join(resets, ", "));
  if (round.passed()) return printable(text);
  text += "\n" + audit::describe(round.verdict);
  if (!round.folder.empty()) text += fmt::format("\n{:25}evidence: {}", "", round.folder);
  return printable(text + fmt::format("\n{:25}repeat: {}", "", round.repeat));
}

void Totals::add(const Round& round) {
  ++rounds;
  failures += round.passed() ? 0 : 1;
  faults += std::ssize(round.faults.injected());
  kills += round.faults.kills();
  resets += std::ssize(round.faults.outages());
  restarts = round.recovery == "restart";
}

std::string Totals::text() const {
  const std::string done =
      fmt::format("{} with {}, {}", counted(faults, "fault"), counted(kills, "kill"),
                  restarts ? counted(resets, "restart") + " from a checkpoint" : counted(resets, "reset"));
  if (failures > 0) return fmt::format("{} of {} failed; {}", failures, counted(rounds, "round"), done);
  return fmt::format("{} passed; {}", counted(rounds, "round"), done);
}

}  // namespace lockstep::drill
