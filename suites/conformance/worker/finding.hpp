// What a rank saw go wrong in a case.
#pragma once

#include "lib/results/record.hpp"
#include "suites/conformance/cases/case.hpp"

namespace lockstep::conformance {

/// Those up to wrong_value are guesses at why values are wrong, in the order in which they are preferred.
enum class Symptom : std::uint8_t {
  unwritten,
  saturated,
  signedness,
  flushed,
  stale,
  lost_store,
  overtaken,
  share_missing,
  share_doubled,
  wrong_op,
  misdivided,
  precision_lost,
  shifted,
  bit_flipped,
  wrong_value,
  guard_overwritten,
  input_changed,
  ranks_disagree,
  not_repeatable,
  left_barrier_early,
  mismatch_missed,
  error,
  crash,
  hang,
  no_start,
};

inline constexpr auto all_symptoms = enumerators<Symptom, Symptom::no_start>();

std::string_view name_of(Symptom symptom);
/// A few words for a headline: "a rank's share is missing".
std::string_view meaning_of(Symptom symptom);
/// Whether it ends the job.
constexpr bool is_fatal(Symptom symptom) { return symptom >= Symptom::error; }

struct Finding {
  /// Every symptom that fits, the likeliest first.
  std::vector<Symptom> symptoms;
  /// -1 when it is not known.
  int rank = -1;
  std::string host;
  std::string detail;

  // Where `wrong` is above 0: which call, how many elements of the buffer, and the values at the first.
  int call = 0;
  std::int64_t wrong = 0;
  std::int64_t first = 0;
  std::int64_t last = 0;
  std::string expected;
  std::string actual;

  [[nodiscard]] bool fits(Symptom symptom) const;
  /// Whether it has a symptom that is given only if it accounts for every wrong element. No other guess at
  /// wrong values is exact enough to tell a known bug by.
  [[nodiscard]] bool is_accounted_for() const;
  /// "rank 1 on node7: 80 wrong in elements 0 to 79; element 0 is 255, expected 144".
  [[nodiscard]] std::string text() const;

  [[nodiscard]] Record record() const;
  static Finding from(const Record& record);
};

/// Behaviour that no standard rules out, and that a user may want to know.
struct Note {
  std::string topic;
  std::string example;
};

/// All that one rank has to say about a case.
struct Testimony {
  std::vector<Finding> findings;
  std::vector<Note> notes;
  /// The engine's objection, if it had one.
  std::string skipped;
  /// Of the outputs, where ranks could differ and each be right.
  std::uint64_t digest = 0;
  /// When each barrier was entered and left, by this host's clock.
  std::vector<std::int64_t> moments;

  [[nodiscard]] Record record() const;
  static Testimony from(const Record& record);
};

}  // namespace lockstep::conformance
