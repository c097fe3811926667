#pragma once

#include <lockstep/options.hpp>

namespace lockstep {

/// Loads the method in this process. Its library's name, if that learns its world from a launcher as MPI
/// does.
std::optional<std::string> library_with_own_launcher(const Options& options);

}  // namespace lockstep
