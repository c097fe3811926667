// `lockstep qualify`: which methods it judges, and its stages in order.
#pragma once

#include "suites/qualify/qualification.hpp"

namespace lockstep::qualify {

/// Before anything is written. Refuses bad settings, and throws if a method that the user named is
/// unavailable.
std::vector<Candidate> find_candidates(const Settings& settings);

/// A stage that fails does not stop the later ones.
void run_stages(Qualification& qualification);

}  // namespace lockstep::qualify
