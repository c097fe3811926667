#include "models/training/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace lockstep {

std::vector<std::string> schedule_names() { return {"constant", "cosine", "step"}; }

double scheduled_rate(const ScheduleConfig& config, std::int64_t updates, std::int64_t total) {
  if (updates < config.warmup) {
    return config.rate * static_cast<double>(updates + 1) / static_cast<double>(config.warmup);
  }
  const auto done = static_cast<double>(updates - config.warmup);
  const auto length = static_cast<double>(std::max<std::int64_t>(total - config.warmup, 1));
  if (config.name == "cosine") return config.rate * (1 + std::cos(std::numbers::pi * done / length)) / 2;
  if (config.name == "step") {
    const double every =
        config.decay_every > 0 ? static_cast<double>(config.decay_every) : std::ceil(length / 3);
    return config.rate * std::pow(config.decay_factor, std::floor(done / every));
  }
  return config.rate;
}

bool depends_on_length(const ScheduleConfig& config) {
  return config.name == "cosine" || (config.name == "step" && config.decay_every == 0);
}

}  // namespace lockstep
