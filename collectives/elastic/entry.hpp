// One entry of the journal: an event, or many that may come in any order. Events that differ only in their
// worker are written once, with runs of workers, so a whole job's take no more room than a few.
#pragma once

#include "collectives/elastic/group_state.hpp"

namespace lockstep::elastic {

std::string encode_entry(const std::vector<Event>& events);
/// Refuses what encode_entry() did not write.
std::vector<Event> decode_entry(const std::string& text);

}  // namespace lockstep::elastic
