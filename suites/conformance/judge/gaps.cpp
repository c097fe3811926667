#include "suites/conformance/judge/gaps.hpp"

#include <algorithm>

#include "lib/counted.hpp"
#include "lib/text.hpp"
#include "suites/conformance/cases/sizes.hpp"

namespace lockstep::conformance {
namespace {

/// The collectives, types, ops and extras that no supported combination has.
std::vector<std::string> wholly_missing(const MethodProfile& profile,
                                        const std::vector<Support::Entry>& unsupported) {
  std::vector<std::string> missing;
  const auto add_absent = [&](auto Combination::*field) {
    for (const Support::Entry& entry : unsupported) {
      const std::string name(name_of(entry.combination.*field));
      const bool supported = std::ranges::count(profile.supported, entry.combination.*field, field) > 0;
      if (!supported && name != "none" && std::ranges::count(missing, name) == 0) missing.push_back(name);
    }
  };
  add_absent(&Combination::collective);
  add_absent(&Combination::type);
  add_absent(&Combination::op);
  add_absent(&Combination::extra);
  return missing;
}

}  // namespace

std::vector<std::string> describe_gaps(const Scope& scope, const MethodProfile& profile,
                                       const std::vector<Support::Entry>& unsupported) {
  std::vector<std::string> lines;
  if (profile.supported.empty() && !unsupported.empty())
    return {"everything that was asked for: " + unsupported.front().why_not};
  if (!unsupported.empty()) {
    const std::vector<std::string> missing = wholly_missing(profile, unsupported);
    lines.push_back(fmt::format("{} combinations that it does not support{}{}", unsupported.size(),
                                missing.empty() ? "" : ", with all of ", join(missing, ", ")));
  }
  if (scope.full) return lines;
  const std::string sizes = !scope.counts.empty()
                                ? "other counts"
                                : fmt::format("buffers over {}{}", format_size(size_bands.back().high),
                                              huge_cases(scope, profile).empty() ? "" : " but one of 2 GiB");
  lines.push_back(
      fmt::format("other rank counts, {}, and most pairings of its {} with sizes and options; "
                  "see --full and --soak",
                  sizes, counted(profile.supported.size(), "combination")));
  return lines;
}

}  // namespace lockstep::conformance
