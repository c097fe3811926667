#pragma once

#include <string>
#include <vector>

#include "collectives/methods/methods.hpp"
#include "launch/method_variant.hpp"

namespace lockstep {

inline constexpr std::string_view variant_form = "NAME=METHOD[@LIBRARY][;VARIABLE=VALUE]...";

/// A method that a run is to use, if it is available.
struct Candidate : MethodVariant {
  /// Throws `unsupported` with the reason, if the user named it and it is unavailable.
  void require_if_named() const;

  Method method;
  /// Empty until it is probed.
  Availability library;
  /// The user picked it by name, so that its absence is an error and not just left out.
  bool is_named = false;
  /// Its absence fails the run.
  bool is_required = false;
};

/// Where a run's jobs go, and which methods they use.
struct JobSettings {
  /// Those of `methods`, `variants` and `required`. Without the first two: `options.method`, or else the
  /// plug-in's default, or else as for "all". That is each engine's default, or with `every` all its methods.
  /// Refuses an unknown name with the valid ones.
  [[nodiscard]] std::vector<Candidate> chosen_methods(bool every = false) const;
  /// Fills in each one's `library`, for a job of these ranks on these hosts.
  [[nodiscard]] std::vector<Candidate> probed(std::vector<Candidate> candidates) const;
  /// "shm", or its hierarchical form where the ranks are on several hosts.
  [[nodiscard]] std::string default_method() const;
  /// Whether the user said anything about which methods to use.
  [[nodiscard]] bool names_methods() const;
  /// For a method's plain name.
  [[nodiscard]] MethodVariant variant_of(const std::string& method) const;

  int ranks = 2;
  Cluster cluster;
  Options options;
  /// Each is "all", or METHOD[@LIBRARY].
  std::vector<std::string> methods;
  /// Each fits variant_form.
  std::vector<std::string> variants;
  /// METHOD[@LIBRARY] too. These are used besides the others.
  std::vector<std::string> required;
};

/// After each engine's default, its algorithms, with the same library and variables.
std::vector<Candidate> with_algorithms(const std::vector<Candidate>& candidates);

/// Throws `unsupported` with the reason, unless it is.
void require_available(std::string_view method, const Availability& found);

/// Made absolute, because ranks and the dynamic loader would look for a bare name elsewhere. Refuses a path
/// that does not exist.
std::string existing_path(const std::string& given);

}  // namespace lockstep
