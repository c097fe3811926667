// `lockstep qualify`: which methods it judges, and its stages in order.
#pragma once

#include "suites/qualify/qualification.hpp"

namespace lockstep::qualify {

/// Those that --stage picks from.
std::vector<std::string> optional_stages();

/// Before anything is written. Refuses bad settings, and throws if a method that the user named is
/// unavailable.
std::vector<Candidate> find_candidates(const Settings& settings);

/// What the run will do, and about how long that takes.
std::vector<std::string> describe_plan(const Settings& settings, const std::vector<Candidate>& candidates);

/// A stage that fails does not stop the later ones.
void run_stages(Qualification& qualification);

}  // namespace lockstep::qualify
