#include "suites/conformance/check.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launch/host_survey.hpp"
#include "launch/hosts/gpus.hpp"
#include "lib/text.hpp"
#include "suites/conformance/cases/layout.hpp"
#include "suites/conformance/judge/gate.hpp"
#include "suites/conformance/judge/nccl_settings.hpp"
#include "suites/conformance/judge/tally.hpp"
#include "suites/conformance/judge/wording.hpp"

namespace lockstep::conformance {
namespace {

std::vector<KnownBug> affecting(std::vector<KnownBug> bugs, const Method& method,
                                const Availability& library) {
  std::erase_if(bugs, [&](const KnownBug& bug) { return !bug.affects(method, library); });
  return bugs;
}

Route furthest_route(const Availability& library) {
  return library.gpus > 0 ? Route::graph : library.takes_device_buffers ? Route::device : Route::host;
}

class Check {
 public:
  Check(const CheckSettings& settings, const Method& method, const NcclSetting& setting,
        const RecordSink& sink, CheckResult& result)
      : settings_(settings),
        scope_(settings.scope),
        setting_(setting.text()),
        settings_text_(with_settings("", setting.variables)),
        sink_(sink),
        result_(result),
        crew_{settings.options, settings.cluster, method.plugin.empty(),
              settings.options.timeout.value_or(default_call_timeout), setting.variables},
        subject_{{}, costs_of(method, result.library), crew_.ours, furthest_route(result.library)},
        causes_(affecting(settings.known, method, result.library)),
        tally_(method.name),
        gate_(settings.time_limit) {
    crew_.options.method = method.name;
    crew_.keeps_cases_apart = std::ranges::any_of(causes_.known(), &KnownBug::intermittent);
  }

  void run() {
    if (!settings_.cases.empty()) return run_cases(settings_.cases);
    if (scope_.ranks.empty() || !survey()) return;
    double share = 0;
    for (const int ranks : scope_.ranks) {
      gate_.allow_until(share += scope_.share_of(ranks));
      std::vector<Case> cases = sample(scope_, subject_, ranks);
      if (!setting_.empty()) std::stable_partition(cases.begin(), cases.end(), Rejections::is_basic);
      run_cases(selected(with_examples(std::move(cases), ranks)));
    }
    run_huge_cases();
    shrink_causes();
  }

  void finish() {
    flush();
    result_.causes = causes_.all();
    for (Cause& cause : result_.causes) {
      const bool alone = cause.recurs && cause.symptom != Symptom::no_start;
      cause.repeat = alone || !settings_.cases.empty()
                         ? repeat_command(crew_.options, crew_.cluster, cause.smallest.c)
                         : repeat_command(crew_.options, crew_.cluster, scope_);
      cause.repeat = settings_text_ + cause.repeat;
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

  [[nodiscard]] std::vector<std::string> refused() const { return gate_.left_out(); }

 private:
  bool survey() {
    const int ranks = scope_.covering_ranks();
    const Survey survey = crew_.survey(ranks);
    if (survey.failure) {
      judge({{}, ranks}, {{*survey.failure}});
      return false;
    }
    // MPI can say only once it has started. On a method with a GPU, such cases are reported as skips instead.
    if (subject_.furthest == Route::device && !survey.reaches_device) subject_.furthest = Route::host;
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
    // Fresh workers for each, so that one's buffers are gone before the next needs its own.
    for (const Case& c : selected(huge_cases(scope_, subject_))) run_cases({c});
  }

  void run_cases(const std::vector<Case>& cases) {
    crew_.run(
        cases, [&](const Case& c) { return admits(c); },
        [&](const Case& c, const Verdict& verdict) {
          judge(c, verdict);
          if (result_.cases % 16 == 1)
            show(fmt::format("{} at {} ranks, {} calls so far", name_of(c.collective), c.ranks,
                             result_.calls));
        });
    flush();
  }

  void flush() {
    tally_.flush([&](const Record& record) {
      sink_(setting_.empty() ? record : Record(record).set("setting", setting_));
    });
  }

  void skip(const Case& c, const std::string& reason) {
    gate_.count(reason);
    tally_.skip(c, reason);
  }

  bool admits(const Case& c) {
    if (!rejections_.cover(c)) return gate_.admits(c);
    skip(c, Rejections::reason(c));
    return false;
  }

  void judge(const Case& c, const Verdict& verdict) {
    if (!verdict.skipped.empty()) return skip(c, verdict.skipped);
    if (!setting_.empty() && std::ranges::any_of(verdict.findings, is_rejection)) {
      rejections_.add(c);
      return skip(c, Rejections::reason(c));
    }
    ++result_.cases;
    result_.calls += static_cast<std::size_t>(c.calls);
    result_.ranks.insert(c.ranks);
    result_.crossed = result_.crossed || crosses_ranks(c);
    for (const KnownBug& bug : causes_.known()) {
      if (c == bug.example && !bug.intermittent) examples_run_.insert(bug.id);
    }
    for (const Note& note : verdict.notes) {
      if (std::ranges::count(result_.notes, note.topic, &Note::topic) == 0) result_.notes.push_back(note);
    }
    if (verdict.findings.empty()) return tally_.pass(c);

    const Failure failure{c, causes_.principal(c, verdict.findings)};
    const Cause& cause = causes_.add(failure);
    tally_.fail(failure, cause, settings_text_ + repeat_command(crew_.options, crew_.cluster, c));
    gate_.learn(c, cause);
    if (settings_.stop_at_first_failure && !cause.is_allowed()) gate_.close("an earlier case failed");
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
  std::string setting_;
  /// What goes before each command that repeats a failure.
  std::string settings_text_;
  const RecordSink& sink_;
  CheckResult& result_;
  Crew crew_;
  Subject subject_;
  Causes causes_;
  Tally tally_;
  Gate gate_;

  std::set<std::string> examples_run_;
  Rejections rejections_;
};

/// Returns the part of `result.left_out` that is about cases of the sample.
std::vector<std::string> run_check(const CheckSettings& settings, const Method& method,
                                   const NcclSetting& setting, const RecordSink& sink, CheckResult& result) {
  Check check(settings, method, setting, sink, result);
  try {
    check.run();
  } catch (const Interrupted&) {
    result.interrupted = true;
  }
  check.finish();
  return check.refused();
}

void check_each_nccl_setting(const CheckSettings& settings, const Method& method, const RecordSink& sink,
                             CheckResult& result) {
  for (const NcclSetting& setting : all_nccl_settings()) {
    CheckSettings narrow = settings;
    narrow.scope = scope_under(setting, settings.scope);
    if (narrow.scope.collectives.empty() || result.interrupted) continue;
    CheckResult part{.method = result.method, .library = result.library};
    const std::vector<std::string> refused = run_check(narrow, method, setting, sink, part);
    result.interrupted = part.interrupted;
    result.cases += part.cases;
    result.calls += part.calls;
    result.causes.insert(result.causes.begin(), part.causes.begin(), part.causes.end());
    if (part.cases > 0)
      result.notes.push_back({"also checked with " + setting.text(), fmt::format("{} calls", part.calls)});
    for (const std::string& line : refused)
      result.left_out.push_back(fmt::format("with {}, {}", setting.text(), line));
  }
}

void check_available(CheckSettings settings, const Method& method, const RecordSink& sink,
                     CheckResult& result) {
  std::vector<std::string> crowded;
  std::erase_if(settings.scope.ranks, [&](int ranks) {
    if (ranks <= most_ranks(result.library, settings.cluster)) return false;
    crowded.push_back(std::to_string(ranks));
    return true;
  });
  const NcclSetting inherited = is_nccl(method) ? inherited_nccl_setting() : NcclSetting();
  run_check(settings, method, inherited, sink, result);
  if (!settings.cases.empty()) return;
  if (!crowded.empty())
    result.left_out.push_back(
        fmt::format("{} ranks: {}", join(crowded, ", "), too_few_gpus(result.library, settings.cluster)));
  if (settings.scope.full && is_nccl(method) && inherited.variables.empty() && result.cases > 0) {
    check_each_nccl_setting(settings, method, sink, result);
  }
}

}  // namespace

bool CheckResult::passed(bool strict) const {
  if (interrupted || cases == 0) return false;
  return std::ranges::all_of(causes, &Cause::is_allowed) && (!strict || vanished.empty());
}

std::string CheckResult::little_tried() const {
  if (crossed) return "";
  return ranks == std::set{1} ? "ONE RANK ONLY"
         : ranks.contains(1)  ? "ONE RANK AND EMPTY CALLS ONLY"
                              : "EMPTY CALLS ONLY";
}

CheckResult check_method(const CheckSettings& settings, const RecordSink& sink) {
  const Clock::time_point start = Clock::now();
  const Method method = find_method(settings.options);
  const int ranks = settings.scope.ranks.empty() ? 1 : std::ranges::max(settings.scope.ranks);
  CheckResult result{.method = method.name,
                     .library = launch::probe_on_hosts(method, settings.options, ranks, settings.cluster),
                     .seed = settings.scope.seed};
  if (result.library.available) check_available(settings, method, sink, result);
  result.seconds = seconds_since(start);
  for (const Record& record : records_of(result)) sink(record);
  return result;
}

}  // namespace lockstep::conformance
