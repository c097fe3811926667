// The ctest shards, worked out from the method registry: <suite>.<method>[.<part>].
#pragma once

#include "suites/conformance/check.hpp"

namespace lockstep::shards {

/// A shard stops handing out cases after the first, and a call counts as hung after the second. With a
/// start-up and a shut-down, a hang therefore ends well inside ctest's timeout, which is the third.
inline constexpr Seconds time_limit{45};
inline constexpr Seconds call_timeout{10};
inline constexpr Seconds ctest_timeout{150};
/// A shard on GPUs takes all that there are, up to so many, and starts no more ranks than it has.
inline constexpr int most_gpus = 4;

struct Shard {
  std::string suite;
  Method method;
  /// Empty where one shard holds the method's whole suite.
  std::string part;

  [[nodiscard]] std::string name() const;
  /// GoogleTest's filters give ':' and '.' a meaning, so its name for the test has neither.
  [[nodiscard]] std::string test_name() const;
  /// Whether a case of the method's sample is this shard's.
  [[nodiscard]] bool owns(const conformance::Case& c) const;
  [[nodiscard]] bool needs_gpus() const;
};

/// With the plug-in in LOCKSTEP_PLUGIN, if any, which then has shards too.
Options options_for(const std::string& method, std::optional<Seconds> timeout = std::nullopt);
std::vector<Shard> all_shards();
/// For a shard of the suite "check". All parts of a method draw the same sample.
conformance::CheckSettings settings_of(const Shard& shard);
/// The add_test() calls for ctest, which run each shard through `program`.
std::string ctest_script(const std::string& program);

}  // namespace lockstep::shards
