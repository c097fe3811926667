// A host's part in `lockstep links`. It reports `ready`, and then an `exchange` for each peer that it is
// given. Its orders come through the store, so they hold on a method that corrupts data.
#pragma once

#include "lib/results/record.hpp"

namespace lockstep::links {

inline constexpr std::string_view worker_name = "links";
/// The task has the `bytes` of a message.
void links_worker(const Record& task);

/// Holds each rank's peer in that turn, or -1, between spaces. It is empty after the last turn.
std::string turn_key(int turn);

}  // namespace lockstep::links
