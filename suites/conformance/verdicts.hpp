#pragma once

#include <set>

#include "suites/conformance/check.hpp"

namespace lockstep::conformance {

/// What a run of several methods comes to.
class Verdicts {
 public:
  /// A method may be added several times, and the worst counts.
  void add(const CheckResult& result, bool strict);
  /// For a method that failed outside its check.
  void fail(const std::string& method) { entry_of(method).grade = Grade::failed; }

  [[nodiscard]] std::vector<std::string> failed() const { return methods_with(Grade::failed); }
  /// Which methods are right, which are wrong but allowed, and which saw no data cross. For a run that
  /// failed, also how to allow its known bugs; the caller then says what failed.
  [[nodiscard]] std::vector<std::string> lines(bool run_failed) const;

 private:
  /// A method has the last of these that any of its results has.
  enum class Grade : std::uint8_t { no_data, right, allowed, failed };

  struct Entry {
    std::string method;
    Grade grade = Grade::no_data;
    std::string no_data_heading;
  };

  Entry& entry_of(const std::string& method);
  [[nodiscard]] std::vector<std::string> methods_with(Grade grade) const;

  std::vector<Entry> entries_;
  /// The ids of the known bugs that showed.
  std::set<std::string> allowed_;
  std::set<std::string> not_allowed_;
};

/// Why --strict fails a method that is otherwise accepted.
inline constexpr std::string_view vanished_bug_failure =
    "--strict allows no known bug's entry that no longer shows";

}  // namespace lockstep::conformance
