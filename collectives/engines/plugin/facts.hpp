// What a plug-in says about a group as it ends, such as the transports that its library used.
#pragma once

#include <map>
#include <set>
#include <string>

#include <lockstep/plugin.h>

namespace lockstep {

struct GroupFacts {
  std::string method;
  int ranks = 0;
  std::map<std::string, std::set<std::string>> values;
};

/// A worker calls this before it makes a communicator. It holds for the whole process, since some are made
/// through the public interface, which has no such option.
void send_facts_to(void (*sink)(const GroupFacts& facts));
bool facts_are_wanted();
void report_facts(const lockstep_plugin& table, lockstep_group& group, const std::string& method) noexcept;

}  // namespace lockstep
