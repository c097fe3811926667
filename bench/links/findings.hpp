// Readings and verdicts as records and sentences.
#pragma once

#include "bench/links/campaign.hpp"
#include "bench/links/links.hpp"

namespace lockstep::links {

struct Evidence {
  Campaign campaign;
  std::vector<std::string> hosts;
  /// What became of those that were lost, to follow the name.
  std::map<int, std::string> endings;
};

/// A `link` record for each way.
void write_reading(const Settings& settings, const Evidence& evidence, Pair pair, const Reading& reading,
                   const RecordSink& sink);
/// The `node`, `bad_link` and `network` records.
Result write_findings(const Settings& settings, const Evidence& evidence, const RecordSink& sink);

}  // namespace lockstep::links
