// What a test tells the double through its environment, and what the double tells the test.
#pragma once

#include <string>

namespace lockstep::doubles {

std::string variable(const char* name, const std::string& otherwise = "");

/// LOCKSTEP_DOUBLE_VERSION, as 22809.
int simulated_version();

/// LOCKSTEP_DOUBLE_FAULTS lists NAME[:RANK[:N]] with commas. This is true the N-th time that the process asks
/// for NAME on that rank of a communicator; without N, every time; and without RANK, on all ranks.
bool is_fault_due(const std::string& name, int rank);

/// Appends a line to the file LOCKSTEP_DOUBLE_TRACE.
void trace(const std::string& line);

/// The caller has broken a rule of NCCL's or CUDA's. It ends the process, whatever the real one would do.
[[noreturn]] void violation(const std::string& rule);
inline void require(bool holds, const char* rule) {
  if (!holds) violation(rule);
}

/// One that is never destroyed, for state that threads use past main().
template <class State>
State& never_destroyed() {
  static State& state = *new State;
  return state;
}

}  // namespace lockstep::doubles
