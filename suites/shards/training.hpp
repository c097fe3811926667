// The bodies of the shards of the suites "train" and "drill".
#pragma once

#include "suites/common/run_records.hpp"
#include "suites/shards/shards.hpp"

namespace lockstep::shards {

/// The accumulation and weight-sync checks and exact digests, or for a shard with a part, that strategy.
/// The histories are left in the run's folder.
void test_training(const Shard& shard, const Settings& settings, RunRecords& run);

/// Keeps only the histories of the rounds that fail.
void test_drills(const Shard& shard, const Settings& settings, RunRecords& run);

}  // namespace lockstep::shards
