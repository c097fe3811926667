// What plug-ins say about their groups, on its way from the ranks into a command's `group` records.
#pragma once

#include <lockstep/plugin.h>

#include "lib/results/record.hpp"

namespace lockstep {

/// In a rank, before it makes a communicator: each plug-in's group sends its facts there as it ends.
void send_facts_to(RecordSink sink);
bool facts_are_wanted();
void report_facts(const lockstep_plugin& table, lockstep_group& group, const std::string& method) noexcept;

/// In a command: keeps a rank's record if it holds such facts, and says whether it did.
bool gather_facts(const Record& record);
/// One `group` record for each method and size, with all that any rank has said since the last time.
std::vector<Record> take_gathered_facts();

}  // namespace lockstep
