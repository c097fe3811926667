// Keeps secrets out of what is stored. The rules are reports/lockstep/secret_rules.json, and the Python
// package's secrets.py is the same procedure.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep {

/// The variables of this process that tune a library, with their true values, secret or not.
std::vector<std::pair<std::string, std::string>> tuning_variables();

/// Of a variable or a flag.
bool is_secret_name(std::string_view name);

/// A command line, a value or a message, with "…" for each secret in it.
std::string mask_secrets(std::string_view text);
/// The same for every string in a JSON text.
std::string mask_json(std::string_view json);

}  // namespace lockstep
