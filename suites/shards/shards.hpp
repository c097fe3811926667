// The ctest shards of lockstep_add_suites(), worked out from the method registry: <suite>.<method>[.<part>].
#pragma once

#include "suites/common/job_settings.hpp"
#include "suites/conformance/check.hpp"

namespace lockstep::shards {

/// A shard stops handing out cases after the first, and a call counts as hung after the second. With a
/// start-up and a shut-down, a hang therefore ends well inside ctest's timeout, which is the third.
inline constexpr Seconds time_limit{45};
inline constexpr Seconds call_timeout{10};
inline constexpr Seconds ctest_timeout{150};
/// Unless it is told its ranks, a shard on GPUs takes all that there are, up to so many.
inline constexpr int most_gpus = 4;

/// The arguments of one call of lockstep_add_suites().
struct Settings {
  /// From "--method", "shm" and so on, as cmake/suites.cmake passes them.
  static Settings parse(const std::vector<std::string>& words);

  /// Only its methods and options are used.
  JobSettings job;
  std::vector<conformance::KnownBug> known = conformance::known_bugs();
  /// Zero lets each shard choose several numbers.
  int ranks = 0;
  /// Every algorithm, and on our own engines every strategy of training.
  bool full = false;
  /// Fails a method whose known bug no longer shows.
  bool strict = false;
  /// Each shard writes its results to a folder of its own under this one.
  std::string out = "suite-results";
};

struct Shard {
  std::string suite;
  Candidate method;
  /// Empty where one shard holds the method's whole suite.
  std::string part;

  [[nodiscard]] std::string name() const;
  /// GoogleTest's filters give ':', '.' and '-' a meaning, so it has none.
  [[nodiscard]] std::string test_name() const;
  [[nodiscard]] std::string folder_name() const { return suite + "." + test_name(); }
  /// Whether a case of the method's sample is this shard's.
  [[nodiscard]] bool owns(const conformance::Case& c) const;
  [[nodiscard]] bool needs_gpus() const { return method.method.traits.needs_gpus; }
};

std::vector<Shard> all_shards(const Settings& settings);

/// For a shard of the suite "check". All parts of a method draw the same sample.
conformance::CheckSettings settings_of(const Shard& shard, const Settings& settings);

/// What tells ctest of each shard, as a run of `command`, and appends to the lists that cmake/suites.cmake
/// reads. It also writes ctest's file of this host's GPUs.
std::string ctest_script(const Settings& settings, const std::vector<std::string>& command);

}  // namespace lockstep::shards
