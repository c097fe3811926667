#include "suites/common/job_settings.hpp"

#include "lib/fail.hpp"

namespace lockstep {

std::vector<Method> JobSettings::chosen_methods(bool every) const {
  std::vector<Method> chosen;
  for (const std::string& name : methods) chosen.push_back(find_method(options_for({.name = name})));
  if (!chosen.empty()) return chosen;
  if (!options.method.empty() || (!options.plugin.empty() && !every)) return {find_method(options)};
  const std::string only_engine = options.plugin.empty() ? "" : find_method(options).engine;
  for (const Method& method : all_methods(options)) {
    const bool wanted = only_engine.empty() || method.engine == only_engine;
    const bool is_default =
        method.name == default_method() || (method.algorithm.empty() && !method.traits.needs_one_host);
    if (wanted && (every || is_default)) chosen.push_back(method);
  }
  return chosen;
}

std::string JobSettings::default_method() const {
  return cluster.spreads(ranks) ? "shm:hierarchical" : "shm";
}

bool JobSettings::names_methods() const {
  return !methods.empty() || !options.method.empty() || !options.plugin.empty();
}

Options JobSettings::options_for(const Method& method) const {
  Options chosen = options;
  chosen.method = method.name;
  return chosen;
}

void require_available(std::string_view method, const Availability& found) {
  if (!found.available) fail(ErrorCode::unsupported, "{} is unavailable: {}", method, found.reason);
}

}  // namespace lockstep
