// The rows of a *_perf program, with the order, sizes and labels that nccl-tests gives them.
#pragma once

#include "bench/perf/settings.hpp"

namespace lockstep::bench {

struct PerfPoint : Point {
  /// For the column "redop".
  std::string_view label;
  /// As CallVariant's.
  int prescale = 1;
};

/// The sizes of one type, op and root.
using PerfSeries = std::vector<PerfPoint>;

/// For a group of that many ranks.
std::vector<PerfSeries> perf_series(const PerfSettings& settings, int ranks);

}  // namespace lockstep::bench
