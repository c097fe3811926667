#include "suites/checks/check.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lib/text.hpp"
#include "suites/checks/cases/layout.hpp"
#include "suites/checks/judge/gate.hpp"
#include "suites/checks/judge/tally.hpp"
#include "suites/checks/judge/wording.hpp"

namespace lockstep::checks {
namespace {

std::vector<KnownBug> affecting(std::vector<KnownBug> bugs, const Method& method,
                                const Availability& library) {
  std::erase_if(bugs, [&](const KnownBug& bug) { return !bug.affects(method, library); });
  return bugs;
}

class Check {
 public:
  Check(const CheckSettings& settings, const Method& method, const RecordSink& sink, CheckResult& result)
      : settings_(settings),
        scope_(settings.scope),
        sink_(sink),
        result_(result),
        crew_{settings.options, method.plugin.empty(),
              settings.options.timeout.value_or(default_call_timeout)},
        subject_{{}, costs_of(method, result.library), crew_.ours},
        causes_(affecting(settings.known, method, result.library)),
        tally_(method.name),
        gate_(settings.time_limit) {
    crew_.options.method = method.name;
  }

  void run() {
    if (!settings_.cases.empty()) return run_cases(settings_.cases, crew_);
    if (!survey()) return;
    double share = 0;
    for (const int ranks : scope_.ranks) {
      gate_.allow_until(share += scope_.share_of(ranks));
      run_cases(selected(with_examples(sample(scope_, subject_, ranks), ranks)), crew_);
    }
    run_huge_cases();
    shrink_causes();
  }

  void finish() {
    tally_.flush(sink_);
    result_.causes = causes_.all();
    for (Cause& cause : result_.causes) {
      const bool alone = cause.recurs && cause.symptom != Symptom::no_start;
      cause.repeat = alone || !settings_.cases.empty() ? repeat_command(crew_.options, cause.smallest.c)
                                                       : repeat_command(crew_.options, scope_);
    }
    std::stable_partition(result_.causes.begin(), result_.causes.end(),
                          [](const Cause& cause) { return !cause.known; });
    for (const KnownBug& bug : causes_.known()) {
      const auto is_it = [&](const Cause& cause) { return cause.known && cause.known->id == bug.id; };
      if (examples_run_.contains(bug.id) && std::ranges::none_of(result_.causes, is_it))
        result_.vanished.push_back(bug);
    }
    for (const std::string& line : gate_.left_out()) result_.left_out.push_back(line);
  }

 private:
  bool survey() {
    const int ranks = scope_.covering_ranks();
    const Survey survey = crew_.survey(ranks);
    if (survey.failure) {
      judge({{}, ranks}, {{*survey.failure}});
      return false;
    }
    std::vector<Survey::Answer> objected;
    for (const Survey::Answer& answer : survey.answers) {
      if (!scope_.includes(answer.combination)) continue;
      if (answer.objection.empty()) {
        subject_.supported.push_back(answer.combination);
      } else {
        objected.push_back(answer);
        tally_.skip({answer.combination, ranks}, answer.objection);
      }
    }
    result_.left_out = describe_gaps(scope_, subject_, objected);
    return true;
  }

  /// The known bugs' examples go first, so that one that ends the workers does so only once.
  [[nodiscard]] std::vector<Case> with_examples(std::vector<Case> cases, int ranks) const {
    for (const KnownBug& bug : causes_.known()) {
      if (bug.example.ranks == ranks && scope_.includes(bug.example))
        cases.insert(cases.begin(), bug.example);
    }
    return cases;
  }

  [[nodiscard]] std::vector<Case> selected(std::vector<Case> cases) const {
    if (settings_.selects) std::erase_if(cases, std::not_fn(settings_.selects));
    return cases;
  }

  void run_huge_cases() {
    Crew patient = crew_;
    patient.timeout *= 10;
    // Fresh workers for each, so that one's buffers are gone before the next needs its own.
    for (const Case& c : selected(huge_cases(scope_, subject_))) run_cases({c}, patient);
  }

  void run_cases(const std::vector<Case>& cases, const Crew& crew) {
    crew.run(
        cases, [&](const Case& c) { return gate_.admits(c); },
        [&](const Case& c, const Verdict& verdict) {
          judge(c, verdict);
          if (result_.cases % 16 == 1)
            show(fmt::format("{} at {} ranks, {} calls so far", name_of(c.collective), c.ranks,
                             result_.calls));
        });
    tally_.flush(sink_);
  }

  void judge(const Case& c, const Verdict& verdict) {
    if (!verdict.skipped.empty()) {
      gate_.count(verdict.skipped);
      return tally_.skip(c, verdict.skipped);
    }
    ++result_.cases;
    result_.calls += static_cast<std::size_t>(c.calls);
    result_.ranks.insert(c.ranks);
    for (const KnownBug& bug : causes_.known()) {
      if (c == bug.example && !bug.intermittent) examples_run_.insert(bug.id);
    }
    for (const Note& note : verdict.notes) {
      if (std::ranges::count(result_.notes, note.topic, &Note::topic) == 0) result_.notes.push_back(note);
    }
    if (verdict.findings.empty()) return tally_.pass(c);

    const Failure failure{c, causes_.principal(c, verdict.findings)};
    const Cause& cause = causes_.add(failure);
    tally_.fail(failure, cause, repeat_command(crew_.options, c));
    gate_.learn(c, cause);
    if (settings_.stop_at_first_failure && !cause.known) gate_.close("an earlier case failed");
  }

  void shrink_causes() {
    const Deadline deadline(
        std::min(settings_.time_limit.value_or(Deadline::longest), settings_.time_to_shrink));
    for (Cause& cause : causes_.all()) {
      if (cause.known || cause.symptom == Symptom::no_start || deadline.passed()) continue;
      show(fmt::format("shrinking a case in which {}", cause.title()));
      const auto smaller = shrink(cause.smallest, subject_.costs,
                                  [&](const std::vector<Case>& candidates, std::size_t enough) {
                                    return attempt(cause, candidates, enough, deadline);
                                  });
      if (smaller) cause.smallest = *smaller;
      cause.recurs = smaller || deadline.passed();
    }
  }

  std::vector<Failure> attempt(const Cause& cause, const std::vector<Case>& candidates, std::size_t enough,
                               const Deadline& deadline) const {
    // Each step of shrinking a hang waits for one, so the wait is cut to what the case could need.
    Crew crew = crew_;
    const Seconds ample(2 + 100 * subject_.costs.of(cause.smallest.c));
    crew.timeout =
        cause.symptom == Symptom::hang ? std::min(crew.timeout, ample) : std::max(crew.timeout, ample);
    std::vector<Failure> failures;
    crew.run(
        candidates, [&](const Case&) { return failures.size() < enough && !deadline.passed(); },
        [&](const Case& c, const Verdict& verdict) {
          const auto same = std::ranges::find_if(verdict.findings, [&](const Finding& finding) {
            return finding.fits(cause.symptom) && causes_.known_bug(c, finding) == nullptr;
          });
          if (same != verdict.findings.end()) failures.push_back({c, *same});
        });
    return failures;
  }

  void show(const std::string& text) const {
    if (settings_.on_progress) settings_.on_progress(fmt::format("checking {}: {}", result_.method, text));
  }

  const CheckSettings& settings_;
  const Scope& scope_;
  const RecordSink& sink_;
  CheckResult& result_;
  Crew crew_;
  Subject subject_;
  Causes causes_;
  Tally tally_;
  Gate gate_;

  std::set<std::string> examples_run_;
};

}  // namespace

bool CheckResult::passed(bool strict) const {
  if (interrupted || cases == 0) return false;
  if (strict) return causes.empty() && vanished.empty();
  return std::ranges::all_of(causes, [](const Cause& cause) { return cause.known.has_value(); });
}

CheckResult check_method(const CheckSettings& settings, const RecordSink& sink) {
  const Clock::time_point start = Clock::now();
  const Method method = find_method(settings.options);
  CheckResult result{
      .method = method.name, .library = probe(method, settings.options), .seed = settings.scope.seed};
  if (result.library.available) {
    Check check(settings, method, sink, result);
    try {
      check.run();
    } catch (const Interrupted&) {
      result.interrupted = true;
    }
    check.finish();
  }
  result.seconds = seconds_since(start);
  for (const Record& record : records_of(result)) sink(record);
  return result;
}

}  // namespace lockstep::checks
