// A rank that plays the scenario named on its command line, and exits 1 if an expectation fails.
#pragma once

#include <cstdio>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>

#include <lockstep/lockstep.hpp>

namespace lockstep::scenarios {

inline void expect(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error("expected " + what);
}

inline std::optional<ErrorCode> failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    std::printf("caught: %s\n", error.what());
    std::fflush(stdout);
    return error.code();
  }
  return std::nullopt;
}

inline int play(const std::map<std::string, void (*)()>& scenarios, int argc, char** argv) {
  try {
    scenarios.at(argc > 1 ? argv[1] : "")();
  } catch (const std::exception& problem) {
    std::fprintf(stderr, "%s\n", problem.what());
    return 1;
  }
  std::puts("played");
  return 0;
}

}  // namespace lockstep::scenarios
