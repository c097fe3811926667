// The body of the shards of the suite "drill".
#pragma once

#include <filesystem>

#include "collectives/methods/methods.hpp"

namespace lockstep::shards {

/// Leaves the histories of each round that fails in `folder`.
void test_drills(const Method& method, const Availability& library, const std::filesystem::path& folder);

}  // namespace lockstep::shards
