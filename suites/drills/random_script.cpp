#include "suites/drills/random_script.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "lib/hash.hpp"
#include "suites/drills/worker_event.hpp"

namespace lockstep::drill {
namespace {

/// A step of the drill's job takes a few milliseconds, and so does a reset.
constexpr int longest_delay_us = 4000;
/// A join or a leave waits for a commit, and the commit interval may be 3.
constexpr int steps_to_commit = 4;

/// Keeps count of the ranks that are sure to hold the state, which are the lowest, and strikes only those.
class ScriptBuilder {
 public:
  ScriptBuilder(std::uint64_t seed, const JobTraits& traits)
      : state_(seed), traits_(traits), holders_(traits.ranks) {}

  Fault& add_fault(Action action, Phase phase, int victims = 1) {
    Fault fault{.action = action, .phase = phase};
    if (!fault.is_in_reset()) fault.step = step_ += 1 + below(3);
    if (phase == Phase::epoch) {
      const std::int64_t epoch = traits_.steps_per_epoch;
      fault.step = step_ = ((step_ + below(5)) / epoch + 1) * epoch + 1;
    }
    fault.ranks.resize(holders_);
    std::iota(fault.ranks.begin(), fault.ranks.end(), 0);
    for (int i = 0; i < victims; ++i) std::swap(fault.ranks[i], fault.ranks[i + below(holders_ - i)]);
    fault.ranks.resize(victims);
    if (fault.is_loss() && traits_.reforms) holders_ -= victims;
    if (action == Action::term) step_ += steps_to_commit;
    return script_.emplace_back(std::move(fault));
  }

  void kill_at(Phase phase) { add_fault(Action::kill, phase); }
  void add_in_step(Action action, int victims = 1) { add_fault(action, any_phase(), victims); }
  void kill_all_but_one() { add_in_step(Action::kill, holders_ - 1); }

  void kill_from_outside(Phase phase) {
    add_fault(Action::kill, phase).delay = std::chrono::microseconds(1 + below(longest_delay_us));
    step_ += most_steps_in_delay;
  }

  /// Its rank is one of the generation that has just failed.
  void kill_a_survivor() {
    const int first = script_.back().ranks.front();
    int& second = add_fault(Action::kill, Phase::abort).ranks.front();
    if (second >= first) ++second;
  }

  /// The victim is the source of the state, another that holds it, or the newcomer.
  void kill_in_transfer() {
    const int rank = holders_ == 1 ? 1 : below(holders_ + 1);
    if (rank < holders_) --holders_;
    script_.push_back({Action::kill, {rank}, step_ += 2, Phase::transfer});
    step_ += steps_to_commit;
  }

  void join() {
    script_.push_back({.action = Action::join, .step = step_ += 1 + below(3)});
    step_ += steps_to_commit;
    ++holders_;
  }

  Script finish() {
    // A restart takes a hundred times as long as a reset.
    for (int more = traits_.reforms ? 3 : 1; more > 0 && holders_ > 1 && step_ < traits_.steps - 10; --more) {
      const int choice = below(5);
      if (choice == 0) break;
      choice < 3 ? kill_from_outside(Phase::start) : add_in_step(Action::kill);
    }
    return std::move(script_);
  }

 private:
  int below(int bound) { return static_cast<int>((state_ = fold(state_, bound)) % bound); }

  Phase any_phase() {
    constexpr std::array phases{Phase::backward,        Phase::window, Phase::collective,
                                Phase::last_collective, Phase::update, Phase::commit};
    return phases[below(phases.size())];
  }

  std::uint64_t state_;
  JobTraits traits_;
  int holders_;
  std::int64_t step_ = 0;
  Script script_;
};

enum class Needs : std::uint8_t { nothing, reforming, newcomers };

struct Scenario {
  std::string_view name;
  void (*open)(ScriptBuilder&);
  Needs needs = Needs::nothing;
  int least_ranks = 2;
};

std::vector<Scenario> scenarios_for(const JobTraits& traits) {
  std::vector<Scenario> all{
      {"collective", [](ScriptBuilder& a) { a.kill_at(Phase::collective); }},
      {"epoch", [](ScriptBuilder& a) { a.kill_at(Phase::epoch); }},
      {"backward", [](ScriptBuilder& a) { a.kill_at(Phase::backward); }},
      {"window", [](ScriptBuilder& a) { a.kill_at(Phase::window); }},
      {"last-collective", [](ScriptBuilder& a) { a.kill_at(Phase::last_collective); }},
      {"update", [](ScriptBuilder& a) { a.kill_at(Phase::update); }},
      {"commit", [](ScriptBuilder& a) { a.kill_at(Phase::commit); }},
      {"outside", [](ScriptBuilder& a) { a.kill_from_outside(Phase::start); }},
      {"two-at-once", [](ScriptBuilder& a) { a.add_in_step(Action::kill, 2); }, Needs::nothing, 3},
      {"all-but-one", [](ScriptBuilder& a) { a.kill_all_but_one(); }},
      {"stall", [](ScriptBuilder& a) { a.add_in_step(Action::stall); }},
      {"freeze", [](ScriptBuilder& a) { a.add_in_step(Action::freeze); }},
      {"term", [](ScriptBuilder& a) { a.add_in_step(Action::term); }, Needs::reforming},
      {"start-up", [](ScriptBuilder& a) { a.kill_from_outside(Phase::reset); }, Needs::newcomers},
      {"abort", [](ScriptBuilder& a) { a.add_in_step(Action::kill), a.kill_a_survivor(); }, Needs::reforming,
       3},
      {"reset", [](ScriptBuilder& a) { a.add_in_step(Action::kill), a.kill_from_outside(Phase::reset); },
       Needs::reforming, 3},
      {"join", [](ScriptBuilder& a) { a.add_in_step(Action::kill), a.join(); }, Needs::newcomers},
      {"transfer", [](ScriptBuilder& a) { a.add_in_step(Action::kill), a.kill_in_transfer(); },
       Needs::newcomers},
      {"wake", [](ScriptBuilder& a) { a.add_in_step(Action::wake), a.join(); }, Needs::newcomers},
  };
  std::erase_if(all, [&](const Scenario& scenario) {
    return traits.ranks < scenario.least_ranks || (scenario.needs != Needs::nothing && !traits.reforms) ||
           (scenario.needs == Needs::newcomers && !traits.takes_newcomers);
  });
  return all;
}

}  // namespace

std::int64_t count_scenarios(const JobTraits& traits) { return std::ssize(scenarios_for(traits)); }

DrawnScript draw_script(std::uint64_t seed, const JobTraits& traits) {
  const std::vector<Scenario> scenarios = scenarios_for(traits);
  const Scenario& scenario = scenarios.at((seed + scenarios.size() - 1) % scenarios.size());
  ScriptBuilder builder(seed, traits);
  scenario.open(builder);
  return {scenario.name, builder.finish()};
}

}  // namespace lockstep::drill
