#include "suites/conformance/check.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launch/host_survey.hpp"
#include "launch/hosts/gpus.hpp"
#include "lib/counted.hpp"
#include "lib/text.hpp"
#include "suites/conformance/cases/layout.hpp"
#include "suites/conformance/cases/sizes.hpp"
#include "suites/conformance/judge/case_dispatcher.hpp"
#include "suites/conformance/judge/case_filter.hpp"
#include "suites/conformance/judge/check_records.hpp"
#include "suites/conformance/judge/nccl_settings.hpp"
#include "suites/conformance/judge/repeat_command.hpp"

namespace lockstep::conformance {
namespace {

std::vector<KnownBug> bugs_affecting(std::vector<KnownBug> bugs, const Method& method,
                                     const Availability& library) {
  std::erase_if(bugs, [&](const KnownBug& bug) { return !bug.affects(method, library); });
  return bugs;
}

/// The collectives, types, ops and extras that no supported combination has.
std::vector<std::string> wholly_missing(const MethodProfile& profile,
                                        const std::vector<Support::Entry>& unsupported) {
  std::vector<std::string> missing;
  const auto add_absent = [&](auto Combination::*field) {
    for (const Support::Entry& entry : unsupported) {
      const std::string name(name_of(entry.combination.*field));
      const bool supported = std::ranges::count(profile.supported, entry.combination.*field, field) > 0;
      if (!supported && name != "none" && std::ranges::count(missing, name) == 0) missing.push_back(name);
    }
  };
  add_absent(&Combination::collective);
  add_absent(&Combination::type);
  add_absent(&Combination::op);
  add_absent(&Combination::extra);
  return missing;
}

/// Says what a sample leaves out. `unsupported` holds the combinations in the scope that the engine lacks.
std::vector<std::string> describe_gaps(const Scope& scope, const MethodProfile& profile,
                                       const std::vector<Support::Entry>& unsupported) {
  std::vector<std::string> lines;
  if (profile.supported.empty() && !unsupported.empty())
    return {"everything that was asked for: " + unsupported.front().why_not};
  if (!unsupported.empty()) {
    const std::vector<std::string> missing = wholly_missing(profile, unsupported);
    lines.push_back(fmt::format("{} combinations that it does not support{}{}", unsupported.size(),
                                missing.empty() ? "" : ", with all of ", join(missing, ", ")));
  }
  if (scope.full) return lines;
  const std::string sizes = !scope.counts.empty()
                                ? "other counts"
                                : fmt::format("buffers over {}{}", format_size(size_bands.back().high),
                                              huge_cases(scope, profile).empty() ? "" : " but one of 2 GiB");
  lines.push_back(
      fmt::format("other rank counts, {}, and most pairings of its {} with sizes and options; "
                  "see --full and --soak",
                  sizes, counted(profile.supported.size(), "combination")));
  return lines;
}

/// One method's check under one setting of its library. It adds to `result` as it goes.
class MethodCheck {
 public:
  MethodCheck(const CheckSettings& settings, const Method& method, const NcclSetting& setting,
              const RecordSink& sink, CheckResult& result)
      : settings_(settings),
        scope_(settings.scope),
        setting_(setting.text()),
        sink_(sink),
        result_(result),
        dispatcher_{settings.method,
                    settings.cluster,
                    {.ours = method.plugin.empty(),
                     .timeout = settings.method.options.timeout.value_or(default_call_timeout)}},
        profile_{.costs = costs_of(method, result.library),
                 .ours = dispatcher_.task.ours,
                 .takes_device_buffers = result.library.takes_device_buffers || result.library.gpus > 0,
                 .has_streams = result.library.gpus > 0},
        causes_(bugs_affecting(settings.known, method, result.library)),
        filter_(settings.time_limit, settings.cluster.hosts.size()) {
    std::ranges::copy(setting.variables, std::back_inserter(dispatcher_.method.variables));
    settings_text_ = with_settings("", dispatcher_.method.variables);
    if (method.traits.reads_nccl_variables)
      dispatcher_.method.variables.emplace_back("LOCKSTEP_NCCL_UPLOAD_OUTPUT", "1");
    // A setting of ours is a claim about what ran, where the user's own only describes the site.
    if (!setting.collectives.empty())
      dispatcher_.method.variables.emplace_back("LOCKSTEP_NCCL_NO_FALLBACK", "1");
    dispatcher_.task.barrier_after_each_case = std::ranges::any_of(causes_.known(), &KnownBug::intermittent);
  }

  /// Returns the part of `result.left_out` that is about cases of the sample.
  std::vector<std::string> run() {
    try {
      run_all_cases();
    } catch (const Interrupted&) {
      result_.interrupted = true;
    }
    finish();
    return filter_.left_out();
  }

 private:
  void run_all_cases() {
    if (!settings_.cases.empty()) return run_cases(settings_.cases);
    const Clock::time_point before = Clock::now();
    if (scope_.ranks.empty() || !complete_profile()) return;
    const Seconds start(seconds_since(before));
    filter_.allow_for_start(start);
    double share = 0;
    for (const int ranks : scope_.ranks) {
      filter_.allow_for_start(start);
      filter_.allow_until(share += scope_.share_of(ranks));
      std::vector<Case> cases = sample(scope_, profile_, ranks);
      if (!setting_.empty()) std::stable_partition(cases.begin(), cases.end(), NcclRejections::is_basic);
      run_cases(selected(with_examples(std::move(cases), ranks)));
    }
    // Fresh workers for each, so that one's buffers are gone before the next needs its own.
    for (const Case& c : selected(huge_cases(scope_, profile_))) run_cases({c});
    shrink_causes();
  }

  void finish() {
    records_.flush(result_.method, setting_, sink_);
    result_.causes = causes_.all();
    for (Cause& cause : result_.causes) {
      const bool alone = cause.recurs && cause.symptom != Symptom::no_start;
      cause.repeat =
          alone || !settings_.cases.empty() ? command_to_repeat(cause.smallest.c) : command_to_repeat(scope_);
    }
    std::stable_partition(result_.causes.begin(), result_.causes.end(),
                          [](const Cause& cause) { return !cause.known; });
    for (const KnownBug& bug : causes_.known()) {
      const auto is_it = [&](const Cause& cause) { return cause.known && cause.known->id == bug.id; };
      if (examples_run_.contains(bug.id) && std::ranges::none_of(result_.causes, is_it))
        result_.vanished.push_back(bug);
    }
    for (const std::string& line : filter_.left_out()) result_.left_out.push_back(line);
  }

  /// For a case, or for the scope.
  [[nodiscard]] std::string command_to_repeat(const auto& what) const {
    return settings_text_ + repeat_command(dispatcher_.method.options, dispatcher_.cluster, what);
  }

  /// Asks the engine what it supports. False if its workers do not start.
  bool complete_profile() {
    const int ranks = scope_.covering_ranks();
    const std::variant<Support, Finding> answer = dispatcher_.ask_for_support(ranks);
    if (const auto* failure = std::get_if<Finding>(&answer)) {
      add_result({{}, ranks}, {{*failure}});
      return false;
    }
    const auto& support = std::get<Support>(answer);
    // MPI can say only once it has started. On a method with a GPU, such cases are reported as skips instead.
    if (!profile_.has_streams && !support.takes_device_buffers) profile_.takes_device_buffers = false;
    std::vector<Support::Entry> unsupported;
    for (const Support::Entry& entry : support.entries) {
      if (!scope_.includes(entry.combination)) continue;
      if (entry.why_not.empty()) {
        profile_.supported.push_back(entry.combination);
      } else {
        unsupported.push_back(entry);
        records_.skip({entry.combination, ranks}, entry.why_not);
      }
    }
    result_.left_out = describe_gaps(scope_, profile_, unsupported);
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

  void run_cases(const std::vector<Case>& cases) {
    dispatcher_.run(
        cases, [&](const Case& c) { return accepts(c); },
        [&](const Case& c, const CaseOutcome& outcome) {
          add_result(c, outcome);
          if (result_.cases % 16 == 1)
            show(fmt::format("{} at {} ranks, call {}", name_of(c.collective), c.ranks, result_.calls));
        });
    records_.flush(result_.method, setting_, sink_);
  }

  void skip(const Case& c, const std::string& reason) {
    filter_.count_left_out(reason);
    records_.skip(c, reason);
  }

  bool accepts(const Case& c) {
    const std::string reason = rejections_.reason_against(c);
    if (reason.empty()) return filter_.accepts(c);
    skip(c, reason);
    return false;
  }

  void add_result(const Case& c, const CaseOutcome& outcome) {
    if (!outcome.skipped.empty()) return skip(c, outcome.skipped);
    const auto rejection = std::ranges::find_if(outcome.findings, is_rejection);
    if (!setting_.empty() && rejection != outcome.findings.end()) {
      rejections_.add(c, *rejection);
      return skip(c, rejections_.reason_against(c));
    }
    ++result_.cases;
    result_.calls += static_cast<std::size_t>(c.calls);
    result_.ranks.insert(c.ranks);
    result_.crossed = result_.crossed || crosses_ranks(c);
    for (const KnownBug& bug : causes_.known()) {
      if (c == bug.example && !bug.intermittent) examples_run_.insert(bug.id);
    }
    for (const Note& note : outcome.notes) {
      if (std::ranges::count(result_.notes, note.topic, &Note::topic) == 0) result_.notes.push_back(note);
    }
    if (outcome.findings.empty()) return records_.pass(c);

    const Failure failure{c, causes_.most_serious(c, outcome.findings)};
    const Cause& cause = causes_.add(failure);
    records_.fail(failure, cause, command_to_repeat(c));
    filter_.note_failure(c, cause);
    if (settings_.stop_at_first_failure && !cause.is_allowed()) filter_.stop("an earlier case failed");
  }

  void shrink_causes() {
    const Deadline deadline(
        std::min(settings_.time_limit.value_or(Deadline::longest), settings_.time_to_shrink));
    for (Cause& cause : causes_.all()) {
      if (cause.known || cause.symptom == Symptom::no_start || deadline.passed()) continue;
      show(fmt::format("shrinking a case in which {}", cause.title()));
      const auto smaller = shrink(cause.smallest, profile_.costs,
                                  [&](const std::vector<Case>& candidates, std::size_t enough) {
                                    return rerun(cause, candidates, enough, deadline);
                                  });
      if (smaller) cause.smallest = *smaller;
      cause.recurs = smaller || deadline.passed();
    }
  }

  std::vector<Failure> rerun(const Cause& cause, const std::vector<Case>& candidates, std::size_t enough,
                             const Deadline& deadline) const {
    // Each step of shrinking a hang waits for one, so the wait is cut to what the case could need.
    CaseDispatcher dispatcher = dispatcher_;
    const Seconds ample(2 + 100 * profile_.costs.of(cause.smallest.c));
    Seconds& timeout = dispatcher.task.timeout;
    timeout = cause.symptom == Symptom::hang ? std::min(timeout, ample) : std::max(timeout, ample);
    std::vector<Failure> failures;
    dispatcher.run(
        candidates, [&](const Case&) { return failures.size() < enough && !deadline.passed(); },
        [&](const Case& c, const CaseOutcome& outcome) {
          const auto same = std::ranges::find_if(outcome.findings, [&](const Finding& finding) {
            return finding.fits(cause.symptom) && causes_.known_bug(c, finding) == nullptr;
          });
          if (same != outcome.findings.end()) failures.push_back({c, *same});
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
  CaseDispatcher dispatcher_;
  MethodProfile profile_;
  Causes causes_;
  CheckRecords records_;
  CaseFilter filter_;

  std::set<std::string> examples_run_;
  NcclRejections rejections_;
};

void check_each_nccl_setting(const CheckSettings& settings, const Method& method, const RecordSink& sink,
                             CheckResult& result) {
  for (const NcclSetting& setting : all_nccl_settings()) {
    CheckSettings narrow = settings;
    narrow.scope = scope_under(setting, settings.scope);
    if (narrow.scope.collectives.empty() || result.interrupted) continue;
    CheckResult part{.method = result.method, .library = result.library};
    const std::vector<std::string> left_out = MethodCheck(narrow, method, setting, sink, part).run();
    result.interrupted = part.interrupted;
    result.cases += part.cases;
    result.calls += part.calls;
    result.causes.insert(result.causes.begin(), part.causes.begin(), part.causes.end());
    if (part.cases > 0)
      result.notes.push_back({"also checked with " + setting.text(), fmt::format("{} calls", part.calls)});
    for (const std::string& line : left_out)
      result.left_out.push_back(fmt::format("with {}, {}", setting.text(), line));
  }
}

void check_available(CheckSettings settings, const Method& method, const RecordSink& sink,
                     CheckResult& result) {
  std::vector<std::string> too_many;
  std::erase_if(settings.scope.ranks, [&](int ranks) {
    if (ranks <= most_ranks(result.library, settings.cluster)) return false;
    too_many.push_back(std::to_string(ranks));
    return true;
  });
  const NcclSetting inherited =
      method.traits.reads_nccl_variables ? inherited_nccl_setting(settings.method) : NcclSetting();
  MethodCheck(settings, method, inherited, sink, result).run();
  if (!settings.cases.empty()) return;
  if (!too_many.empty())
    result.left_out.push_back(
        fmt::format("{} ranks: {}", join(too_many, ", "), too_few_gpus(result.library, settings.cluster)));
  if (settings.scope.full && method.traits.reads_nccl_variables && inherited.variables.empty() &&
      result.cases > 0) {
    check_each_nccl_setting(settings, method, sink, result);
  }
}

}  // namespace

bool CheckResult::passed(bool strict) const {
  if (interrupted || cases == 0) return false;
  return std::ranges::all_of(causes, &Cause::is_allowed) && (!strict || vanished.empty());
}

CheckResult check_method(const CheckSettings& settings, const RecordSink& sink) {
  const Clock::time_point start = Clock::now();
  const Method method = find_method(settings.method.options);
  const int ranks = settings.scope.ranks.empty() ? 1 : std::ranges::max(settings.scope.ranks);
  CheckResult result{
      .method = settings.method.name,
      .library = launch::probe_on_hosts(method, settings.method.options, ranks, settings.cluster),
      .seed = settings.scope.seed};
  if (result.library.available) check_available(settings, method, sink, result);
  result.seconds = seconds_since(start);
  write_records(result, sink);
  return result;
}

}  // namespace lockstep::conformance
