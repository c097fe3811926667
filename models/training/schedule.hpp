#pragma once

#include "models/training/config.hpp"

namespace lockstep {

std::vector<std::string> schedule_names();

/// The rate of the update that follows `updates` earlier ones, in a run of `total`. The warm-up rises in
/// equal steps to the full rate, and the decay starts after it.
double scheduled_rate(const ScheduleConfig& config, std::int64_t updates, std::int64_t total);

/// Whether the rates depend on the length of the run.
bool depends_on_length(const ScheduleConfig& config);

}  // namespace lockstep
