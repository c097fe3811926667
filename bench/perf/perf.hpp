// all_reduce_perf and its siblings: a sweep with the output of nccl-tests.
#pragma once

#include "bench/perf/settings.hpp"

namespace lockstep::bench {

/// Joins the job as one rank; rank 0 prints. False if a result was wrong or the bandwidth too low. Throws
/// `unsupported` if the method can run none of the rows.
bool run_perf(PerfSettings settings);
/// The same as one of the ranks that the program starts itself.
void perf_worker(const PerfSettings& settings);

}  // namespace lockstep::bench
