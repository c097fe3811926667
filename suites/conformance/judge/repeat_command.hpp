// The commands that repeat a failure, and the sentences that say what a sample leaves out.
#pragma once

#include "suites/conformance/cases/sample.hpp"
#include "suites/conformance/judge/crew.hpp"

namespace lockstep::conformance {

/// Puts the libraries' settings before a command, as a shell takes them: those that the results record of
/// this environment, and `more`.
std::string with_settings(const std::string& command,
                          const std::vector<std::pair<std::string, std::string>>& more = {});

std::string repeat_command(const Options& options, const Cluster& cluster, const Case& c);
/// For the whole run.
std::string repeat_command(const Options& options, const Cluster& cluster, const Scope& scope);

/// `objected` holds the combinations in the scope that the engine cannot make.
std::vector<std::string> describe_gaps(const Scope& scope, const Subject& subject,
                                       const std::vector<Survey::Answer>& objected);

}  // namespace lockstep::conformance
