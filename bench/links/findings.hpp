// Readings and verdicts as records and sentences.
#pragma once

#include "bench/links/links.hpp"
#include "bench/links/pair_selector.hpp"

namespace lockstep::links {

/// What is known so far. It outlasts each job, since a lost host ends one.
struct CheckState {
  PairSelector selector;
  std::vector<std::string> hosts;
  /// What became of those that were lost, to follow the name.
  std::map<int, std::string> losses;
  /// Whose rail this is.
  std::optional<int> gpu;
  std::set<std::size_t> message_sizes;
};

/// A `link` record for each way.
void write_reading(const Settings& settings, const CheckState& state, Pair pair, const Reading& reading,
                   const RecordSink& sink);
/// The `node`, `bad_link` and `network` records.
Result write_findings(const Settings& settings, const CheckState& state, const RecordSink& sink);

}  // namespace lockstep::links
