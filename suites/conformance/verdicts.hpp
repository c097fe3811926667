// What a run of several methods comes to.
#pragma once

#include <map>

#include "suites/conformance/check.hpp"

namespace lockstep::conformance {

class Verdicts {
 public:
  /// A method may be added several times, and the worst counts.
  void add(const CheckResult& result, bool strict);
  /// For a method that failed outside its check.
  void fail(const std::string& method);

  [[nodiscard]] std::vector<std::string> failed() const { return methods_with(Grade::failed); }
  /// Which methods are right, which are wrong but allowed, and which saw no data cross. For a run that
  /// failed, also how to allow its known bugs; the caller then says what failed.
  [[nodiscard]] std::vector<std::string> lines(bool run_failed) const;

 private:
  /// From best to worst.
  enum class Grade : std::uint8_t { no_data, right, allowed, failed };

  void note(const std::string& method, Grade grade);
  [[nodiscard]] std::vector<std::string> methods_with(Grade grade) const;

  std::vector<std::string> methods_;
  std::map<std::string, Grade> grades_;
  /// CheckResult::little_tried(), by method.
  std::map<std::string, std::string> little_;
  /// The ids of the known bugs that showed.
  std::set<std::string> allowed_;
  std::set<std::string> not_allowed_;
};

}  // namespace lockstep::conformance
