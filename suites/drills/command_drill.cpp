#include "suites/drills/command_drill.hpp"

#include <thread>

#include "launch/process/event_loop.hpp"
#include "launch/process/process.hpp"
#include "lib/fail.hpp"
#include "lib/hash.hpp"
#include "lib/text.hpp"
#include "suites/conformance/judge/repeat_command.hpp"
#include "suites/drills/history_watch.hpp"

namespace lockstep::drill {
namespace {

/// How often the histories are read, and so how exact a recovery time is.
constexpr Seconds reading_gap{0.002};
constexpr Seconds time_to_clean_up{5};

Script draw_kill(std::uint64_t seed, int ranks) {
  return {{.ranks = {static_cast<int>(fold(seed, 1) % ranks)},
           .step = static_cast<std::int64_t>(3 + fold(seed, 2) % 8),
           .delay = std::chrono::microseconds(fold(seed, 3) % 5000)}};
}

std::string repeat_of(const CommandDrill& drill, const Script& script) {
  std::vector<std::string> words{"lockstep", "drill", "--fault", text_of(script)};
  words.insert(words.end(), {"--timeout", fmt::format("{:g}", drill.timeout.count())});
  if (!drill.reference.empty()) words.insert(words.end(), {"--reference", drill.reference});
  words.emplace_back("--");
  words.insert(words.end(), drill.command.begin(), drill.command.end());
  return conformance::with_settings(shell_command(words));
}

/// Runs the command, follows its steps and injects the faults between them.
class CommandMonitor {
 public:
  CommandMonitor(const CommandDrill& drill, Round& round)
      : drill_(drill),
        round_(round),
        watch_(descendants()),
        launcher_({.command = drill.command, .cleans_up = true}),
        next_step_due_(drill.timeout) {}

  void run() {
    int interruption = 0;
    while (!launcher_.status() && interruption == 0 && !next_step_due_.passed()) {
      interruption = poll();
      watch_.poll([this](const JobPosition& where) { note_step(where); });
      inject_if_due();
    }
    round_.outcome = outcome(interruption);
    round_.folder = watch_.folder();
    launcher_.signal(SIGTERM);
    for (const Deadline grace(time_to_clean_up); !launcher_.status() && !grace.passed() && poll() == 0;) {
    }
  }

 private:
  /// Returns the signal that asked us to end, or 0.
  int poll() {
    const launch::Wakeup wakeup = loop_.poll({}, reading_gap);
    launcher_.note(wakeup.children);
    return wakeup.signal;
  }

  void note_step(const JobPosition& where) {
    if (round_.ranks == 0) {
      round_.ranks = where.ranks;
      if (drill_.script.empty()) round_.faults = FaultLog(draw_kill(drill_.seed, where.ranks));
      if (!watch_.header().method.empty()) round_.method = watch_.header().method;
    }
    latest_ = where;
    round_.steps = where.step;
    next_step_due_ = Deadline(drill_.timeout);
    round_.faults.note_step(where, Clock::now());
  }

  void inject_if_due() {
    FaultLog& faults = round_.faults;
    if (!latest_ || launcher_.status() || !faults.may_inject_in(latest_->generation)) return;
    const Fault& fault = *faults.pending();
    JobPosition where = *std::exchange(latest_, std::nullopt);
    if (std::ranges::max(fault.ranks) >= where.ranks) return;
    // They are found ahead of their step, since that takes a while.
    std::vector<ProcessId> victims;
    for (const int rank : fault.ranks) {
      const std::optional<ProcessId> worker = watch_.worker(rank);
      if (!worker) return;
      victims.push_back(*worker);
    }
    if (++where.step < fault.step || where.generation != watch_.generation()) return;
    std::this_thread::sleep_for(fault.delay);
    faults.inject(victims, where);
    next_step_due_ = Deadline(drill_.timeout);
  }

  [[nodiscard]] Outcome outcome(int interruption) const {
    using Kind = Outcome::Kind;
    if (interruption != 0) return {Kind::interrupted, "interrupted by " + launch::signal_name(interruption)};
    const auto& injected = round_.faults.injected();
    const bool is_down = !injected.empty() && !round_.faults.has_recovered();
    const std::string since = is_down ? " after " + injected.back().fault.text() : "";
    if (!launcher_.status()) {
      return {Kind::timed_out, fmt::format("the job {} for {:g} s{}; if it needs longer, raise --timeout",
                                           watch_.folder().empty() ? "opened no history" : "finished no step",
                                           drill_.timeout.count(), since)};
    }
    const std::string ending =
        fmt::format("{} {}", drill_.command.front(), launch::describe_ending(*launcher_.status()));
    if (is_down) return {Kind::failed, fmt::format("the job did not recover{}: {}", since, ending)};
    return *launcher_.status() == 0 ? Outcome() : Outcome{Kind::failed, ending};
  }

  const CommandDrill& drill_;
  Round& round_;
  launch::EventLoop loop_;
  HistoryWatch watch_;
  launch::Process launcher_;
  Deadline next_step_due_;
  /// The last step that was finished, until it has been considered for a strike.
  std::optional<JobPosition> latest_;
};

}  // namespace

void check_command_drill(const CommandDrill& drill) {
  launch::require_program(drill.command.front());
  if (!drill.reference.empty()) audit::find_jobs(drill.reference);
  for (const Fault& fault : drill.script) {
    if (fault.phase == Phase::start && fault.action != Action::join) continue;
    refuse(
        "the fault '{}' cannot strike a command's job, which shows only its steps; write it like "
        "kill:1@5+3ms",
        fault.text());
  }
}

Round drill_command(const CommandDrill& drill) {
  // Until the job has shown its ranks, the drawn fault is one that any job could take.
  Round round{.faults = FaultLog(drill.script.empty() ? draw_kill(drill.seed, 1) : drill.script),
              .method = drill.command.front().substr(drill.command.front().rfind('/') + 1),
              .seed = drill.seed,
              .scenario = "command"};
  CommandMonitor(drill, round).run();
  round.repeat = repeat_of(drill, round.faults.script());
  judge(round, {.reference = drill.reference});
  return round;
}

}  // namespace lockstep::drill
