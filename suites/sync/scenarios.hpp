// Faults of gradient accumulation that others have reported, each reduced to a few passes of an Accumulator.
#pragma once

#include <span>
#include <string>

#include <lockstep/communicator.hpp>

namespace lockstep {

struct ScenarioRun;

struct AccumulationScenario {
  std::string_view name;
  /// The public report that it comes from; empty for one of our own.
  std::string_view bug_report;
  void (*body)(ScenarioRun& run);
};

std::span<const AccumulationScenario> accumulation_scenarios();

/// Collective, on any number of ranks. Returns the first wrong result that this rank saw, or an empty text.
/// Throws `unsupported`, on all ranks, if the method lacks something that the scenario needs.
std::string run_scenario(const AccumulationScenario& scenario, Communicator& comm, bool overlap);

}  // namespace lockstep
