// The bodies of the shards of the suites "train" and "drill". Each leaves its runs' histories in `folder`.
#pragma once

#include <filesystem>

#include "collectives/methods/methods.hpp"

namespace lockstep::shards {

/// The accumulation and weight-sync checks, and one exact digest for every method of the engine.
void test_training_engine(const Method& method, int most_ranks, const std::filesystem::path& folder);
void test_training_strategy(const Method& method, const std::string& strategy,
                            const std::filesystem::path& folder);
/// The same exact digests, at each number of ranks that has GPUs.
void test_strategy_on_gpus(const Method& method, const std::string& strategy, int most_ranks,
                           const std::filesystem::path& folder);
/// Keeps only the histories of the rounds that fail.
void test_drills(const Method& method, const Availability& library, const std::filesystem::path& folder);

}  // namespace lockstep::shards
