#include "suites/conformance/judge/case_result.hpp"

#include <fmt/core.h>

#include <optional>

#include "lib/deadline.hpp"

namespace lockstep::conformance {
namespace {

std::optional<Finding> disagreement(const std::vector<RankResult>& results) {
  for (std::size_t rank = 1; rank < results.size(); ++rank) {
    if (results[rank].digest == results[0].digest) continue;
    return Finding{{Symptom::ranks_disagree}, static_cast<int>(rank), "", "its output differs from rank 0's"};
  }
  return std::nullopt;
}

std::optional<Finding> early_exit(const std::vector<RankResult>& results,
                                  const std::vector<RankHost>& hosts) {
  for (std::size_t entry = 0; entry < results[0].barrier_times.size(); entry += 2) {
    for (std::size_t early = 0; early < hosts.size(); ++early) {
      for (std::size_t late = 0; late < hosts.size(); ++late) {
        const Clock::duration lead(results[late].barrier_times.at(entry) -
                                   results[early].barrier_times.at(entry + 1));
        if (lead.count() <= 0 || hosts[early].clock != hosts[late].clock) continue;
        return Finding{
            {Symptom::left_barrier_early},
            static_cast<int>(early),
            "",
            fmt::format("it left {:.0f} us before rank {} came", Seconds(lead).count() * 1e6, late)};
      }
    }
  }
  return std::nullopt;
}

}  // namespace

CaseResult combine_results(const std::vector<RankResult>& results, const std::vector<RankHost>& hosts) {
  CaseResult combined;
  for (const RankResult& result : results) {
    combined.findings.insert(combined.findings.end(), result.findings.begin(), result.findings.end());
    combined.notes.insert(combined.notes.end(), result.notes.begin(), result.notes.end());
    if (!result.skipped.empty()) combined.skipped = result.skipped;
  }
  if (combined.findings.empty() && combined.skipped.empty()) {
    if (const auto finding = disagreement(results)) combined.findings.push_back(*finding);
    if (const auto finding = early_exit(results, hosts)) combined.findings.push_back(*finding);
  }
  for (Finding& finding : combined.findings)
    finding.host = hosts.at(static_cast<std::size_t>(finding.rank)).name;
  return combined;
}

}  // namespace lockstep::conformance
