#include "suites/conformance/worker/bcube_race.hpp"

#include <algorithm>
#include <cmath>

#include "suites/conformance/oracle/block_pattern.hpp"
#include "suites/conformance/oracle/lost_stores.hpp"

namespace lockstep::conformance {

BcubeRace::BcubeRace(const Case& c, int call)
    : case_(c),
      numbers_(Numbers::of(c.type)),
      next_(c, call + 1),
      reference_(c, false),
      bcube_(c.ranks, c.count) {}

std::vector<Bits> BcubeRace::terms_of(const std::vector<int>& ranks, std::size_t index) const {
  std::vector<Bits> terms;
  terms.reserve(ranks.size());
  for (const int rank : ranks) terms.push_back(next_.at(rank, 0, BlockPattern::entry_at(index)));
  return terms;
}

bool BcubeRace::fits(Source& source, std::size_t index, Bits actual) const {
  const std::size_t at = index + source.shift;
  if (at >= case_.count) return false;
  std::optional<Expected>& answer = source.answers[BlockPattern::entry_at(at)];
  if (!answer) answer = reference_.reduce(terms_of(source.ranks, at));
  if (reference_.within(*answer, actual)) return true;
  if (!reference_.is_exempt(*answer, actual)) return false;
  // Where no one answer is promised, a reduction still leaves the range, gives a zero or picks a term.
  const Real value = numbers_.decode(actual);
  return !std::isfinite(value) || value == 0 || std::ranges::count(terms_of(source.ranks, at), actual) > 0;
}

bool BcubeRace::explains(std::size_t index, Bits actual) {
  if (std::ranges::any_of(sources_, [&](Source& source) { return fits(source, index, actual); })) return true;
  const std::vector<Bcube::Partial> partials = bcube_.next_partials_at(index);
  for (const Bcube::Partial& partial : partials) {
    Source source{partial.index - index, partial.ranks,
                  std::vector<std::optional<Expected>>(BlockPattern::period)};
    if (!fits(source, index, actual)) continue;
    sources_.push_back(std::move(source));
    return true;
  }
  return case_.type == DataType::float16 && std::ranges::any_of(partials, [&](const Bcube::Partial& partial) {
           return fits_lost_stores(case_.op, terms_of(partial.ranks, partial.index), std::nullopt, actual);
         });
}

bool BcubeRace::is_torn(std::size_t index, Bits actual, Bits right) const {
  const auto shares_top_byte = [&](Bits bits) { return (bits ^ actual) >> (numbers_.width - 8) == 0; };
  return shares_top_byte(right) ||
         std::ranges::any_of(bcube_.next_partials_at(index), [&](const Bcube::Partial& partial) {
           return shares_top_byte(reference_.reduce(terms_of(partial.ranks, partial.index)).bits);
         });
}

}  // namespace lockstep::conformance
