#include "suites/audit/stops.hpp"

#include <fmt/core.h>

#include "lib/text.hpp"

namespace lockstep::audit {
namespace {

/// "rank 1", "ranks 0, 2-5".
std::string name_ranks(const std::vector<int>& ranks) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(last == first ? std::to_string(ranks[first])
                                 : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + join(runs, ", ");
}

std::string name_stop(Stop stop) {
  if (stop.kind == Stop::Kind::in_step) return fmt::format("stopped in step {}", stop.step);
  const char* verb = stop.kind == Stop::Kind::finished ? "finished" : "stopped";
  return stop.step == 0 ? fmt::format("{} before step 1", verb)
                        : fmt::format("{} after step {}", verb, stop.step);
}

}  // namespace

RankReader::RankReader(const std::string& path) : reader_(path) {
  if (const auto& first_line = reader_.header()) last_.step = committed_ = first_line->first_step - 1;
}

std::optional<history::Step> RankReader::next() {
  std::optional<history::Step> step = reader_.next();
  if (step) last_ = {step->number, step->commit ? Stop::Kind::after_step : Stop::Kind::in_step};
  if (step && step->commit) committed_ = step->number;
  return step;
}

Stop RankReader::stop() const { return finished() ? Stop{committed_, Stop::Kind::finished} : last_; }

Stops stops_in(const std::map<int, std::string>& files) {
  Stops stops;
  for (const auto& [rank, path] : files) {
    RankReader reader(path);
    while (reader.next()) {
    }
    stops[rank] = reader.stop();
  }
  return stops;
}

std::string describe(const Stops& stops) {
  std::map<Stop, std::vector<int>> ranks_at;
  for (const auto& [rank, stop] : stops) ranks_at[stop].push_back(rank);
  std::vector<std::string> groups;
  for (const auto& [stop, ranks] : ranks_at) groups.push_back(name_ranks(ranks) + " " + name_stop(stop));
  return join(groups, "; ");
}

}  // namespace lockstep::audit
