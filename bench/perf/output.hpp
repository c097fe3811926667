// The table and the JSON file of nccl-tests 2.19, which other people's scripts parse.
#pragma once

#include <array>

#include "bench/perf/program_ranks.hpp"
#include "bench/perf/rows.hpp"
#include "lib/json_object.hpp"

namespace lockstep::bench {

/// Half of a row.
struct PerfFigure {
  double time_us = 0;
  /// Both are zero if a value was wrong.
  double algbw = 0;
  double busbw = 0;
  std::int64_t wrong = 0;
  /// With -I: for each process, the time of a call in each iteration.
  std::vector<std::vector<double>> iterations_us;
};

/// Raises each of the longest times so far to the one at its place in `times`.
void keep_longest(std::vector<double>& longest, std::span<const double> times);

struct PerfRow {
  PerfPoint point;
  /// Out of place, then in place. Nothing where the method cannot do that.
  std::array<std::optional<PerfFigure>, 2> halves;
};

struct PerfTotals {
  /// Figures with a wrong value.
  std::int64_t failures = 0;
  double mean_busbw = 0;
  bool fast_enough = true;
};

std::string perf_header(const PerfSettings& settings, ProgramRanks& group);
std::string perf_row(const PerfSettings& settings, const PerfRow& row);
std::string perf_footer(const PerfSettings& settings, const PerfTotals& totals);
/// Unlike the original, it holds none of the environment.
JsonObject perf_json(const PerfSettings& settings, ProgramRanks& group, std::span<const PerfRow> rows,
                     const PerfTotals& totals);

}  // namespace lockstep::bench
