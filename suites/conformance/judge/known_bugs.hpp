// The vendors' bugs that are already known, from vendor_bugs/known.json.
#pragma once

#include <optional>

#include "collectives/methods/methods.hpp"
#include "lib/json_object.hpp"
#include "suites/conformance/cases/case.hpp"
#include "suites/conformance/worker/finding.hpp"

namespace lockstep::conformance {

struct KnownBug {
  /// Also the name of its reproducer.
  std::string id;
  std::string title;
  std::string library;
  /// The first and last versions in which it was seen.
  std::string from;
  std::string through;
  /// Empty for all that use the library.
  std::vector<std::string> methods;
  /// What /proc/cpuinfo must list, if anything.
  std::string cpu_flag;

  /// A failure is this bug only if it has one of these symptoms and its case meets every condition. A
  /// condition names a field of the case, and lists its values or gives its range.
  std::vector<Symptom> symptoms;
  JsonObject conditions;
  /// A case that shows it.
  Case example;
  /// A race, which its example may miss.
  bool intermittent = false;

  /// For people: which calls it touches, and how to avoid it.
  std::string touches;
  std::string avoid;
  /// The user accepts it, so it does not fail the run.
  bool allowed = false;

  [[nodiscard]] bool affects(const Method& method, const Availability& loaded) const;
  [[nodiscard]] bool describes(const Case& c) const;
  [[nodiscard]] bool covers(const Case& c, const Finding& finding) const;
  /// The lines that say which calls it touches and how to avoid it.
  [[nodiscard]] std::vector<std::string> advice() const;
};

/// Refuses a file in another format.
std::vector<KnownBug> parse_known_bugs(std::string_view json);
/// Those that were built in.
const std::vector<KnownBug>& known_bugs();
std::vector<std::string> ids_of(const std::vector<KnownBug>& bugs);
/// Takes an id, or "known" for all. Refuses anything else, with the ids.
void allow(std::vector<KnownBug>& bugs, std::string_view id);

/// Compares the runs of digits as numbers.
bool version_within(std::string_view version, std::string_view from, std::string_view through);

}  // namespace lockstep::conformance
