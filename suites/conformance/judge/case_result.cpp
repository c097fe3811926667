#include "suites/conformance/judge/verdict.hpp"

#include <fmt/core.h>

#include <optional>

#include "lib/deadline.hpp"

namespace lockstep::conformance {
namespace {

std::optional<Finding> disagreement(const std::vector<Testimony>& testimonies) {
  for (std::size_t rank = 1; rank < testimonies.size(); ++rank) {
    if (testimonies[rank].digest == testimonies[0].digest) continue;
    return Finding{{Symptom::ranks_disagree}, static_cast<int>(rank), "", "its output differs from rank 0's"};
  }
  return std::nullopt;
}

std::optional<Finding> early_exit(const std::vector<Testimony>& testimonies, const std::vector<Seat>& seats) {
  for (std::size_t entry = 0; entry < testimonies[0].moments.size(); entry += 2) {
    for (std::size_t early = 0; early < seats.size(); ++early) {
      for (std::size_t late = 0; late < seats.size(); ++late) {
        const Clock::duration lead(testimonies[late].moments.at(entry) -
                                   testimonies[early].moments.at(entry + 1));
        if (lead.count() <= 0 || seats[early].clock != seats[late].clock) continue;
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

Verdict verdict_of(const std::vector<Testimony>& testimonies, const std::vector<Seat>& seats) {
  Verdict verdict;
  for (const Testimony& testimony : testimonies) {
    verdict.findings.insert(verdict.findings.end(), testimony.findings.begin(), testimony.findings.end());
    verdict.notes.insert(verdict.notes.end(), testimony.notes.begin(), testimony.notes.end());
    if (!testimony.skipped.empty()) verdict.skipped = testimony.skipped;
  }
  if (verdict.findings.empty() && verdict.skipped.empty()) {
    if (const auto finding = disagreement(testimonies)) verdict.findings.push_back(*finding);
    if (const auto finding = early_exit(testimonies, seats)) verdict.findings.push_back(*finding);
  }
  for (Finding& finding : verdict.findings)
    finding.host = seats.at(static_cast<std::size_t>(finding.rank)).host;
  return verdict;
}

}  // namespace lockstep::conformance
