// Finds and loads the library that one of our plug-ins calls. They are not linked to it, so that the user can
// choose another build at run time.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collectives/engines/registry.hpp"

namespace lockstep {

/// Makes the library's symbols global, and returns its file. `choice` is a file, a prefix, or empty.
std::string load_vendor_library(const EngineEntry& engine, const std::string& choice);
/// The same for a file that the user named.
void load_library_file(const std::string& file);

/// The first of `names` that is installed with the library, or else on PATH.
std::optional<std::string> find_launcher(const std::string& library, const std::vector<std::string>& names);

}  // namespace lockstep
