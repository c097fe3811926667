// The flags and variables of nccl-tests, as the *_perf programs read them.
#pragma once

#include "bench/perf/settings.hpp"
#include "cli/support/flags.hpp"

namespace lockstep::cli {

/// `name` is the program's, and says which collective it times.
bench::PerfSettings parse_perf_flags(const std::string& name, const Arguments& arguments);

}  // namespace lockstep::cli
