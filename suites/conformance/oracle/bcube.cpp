#include "suites/conformance/oracle/bcube.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "suites/conformance/oracle/block_pattern.hpp"
#include "suites/conformance/oracle/lost_stores.hpp"

namespace lockstep::conformance {

BcubeRace::BcubeRace(const Case& c, int call)
    : case_(c),
      numbers_(Numbers::of(c.type)),
      next_(c, call + 1),
      reference_(c, false),
      base_(bcube_base(c.ranks)) {
  const auto members = static_cast<std::size_t>(base_);
  for (int distance = 1; distance < c.ranks; distance *= base_) {
    Step step{distance, {}};
    for (int rank = 0; rank < c.ranks; ++rank) {
      const auto place = static_cast<std::size_t>(rank / distance % base_);
      const Part whole = steps_.empty() ? Part{0, c.count} : steps_.back().parts[rank];
      // Every member takes at least one element, even one that another group owns.
      const std::size_t elements = std::max(whole.count, members);
      const std::size_t each = elements / members;
      step.parts.push_back(
          {(whole.first + place * each) % c.count, each + (place + 1 == members ? elements % members : 0)});
    }
    steps_.push_back(std::move(step));
  }
}

std::vector<int> BcubeRace::peers_of(int rank, const Step& step) const {
  std::vector<int> peers;
  const int own = rank / step.distance % base_;
  for (int place = 0; place < base_; ++place) {
    if (place != own) peers.push_back(rank + (place - own) * step.distance);
  }
  return peers;
}

std::vector<std::vector<int>> BcubeRace::history(int rank, std::size_t index, std::size_t steps) const {
  std::vector<std::vector<int>> states(1, std::vector<int>(1, rank));
  for (std::size_t step = 0; step < steps; ++step) {
    if (!steps_[step].parts[rank].holds(index)) continue;
    for (const int peer : peers_of(rank, steps_[step])) {
      std::vector<int> ranks = history(peer, index, step).back();
      ranks.insert(ranks.begin(), states.back().begin(), states.back().end());
      states.push_back(std::move(ranks));
    }
  }
  return states;
}

std::vector<BcubeRace::Partial> BcubeRace::partials_at(std::size_t index) const {
  std::vector<Partial> found;
  const auto add = [&](int sender, std::size_t at, std::size_t steps) {
    // The slow rank has not begun the next call, so its share is in none of them.
    for (std::vector<int>& ranks : history(sender, at, steps)) {
      if (std::cmp_less(ranks.size(), case_.ranks)) found.push_back({at - index, std::move(ranks)});
    }
  };
  for (std::size_t step = 1; step < steps_.size(); ++step) {
    for (int sender = 0; sender < case_.ranks; ++sender) {
      const Part& sent = steps_[step].parts[sender];
      if (!sent.holds(index)) continue;
      // Either the sender's buffer changed before its part had left,
      add(sender, index, step + 1);
      // or its next message, which is the slow rank's part, landed on the one that was still unread.
      for (const int slow : peers_of(sender, steps_[step])) {
        const Part& next = steps_[step].parts[slow];
        if (index - sent.first < next.count) add(sender, next.first + (index - sent.first), step);
      }
    }
  }
  return found;
}

std::vector<Bits> BcubeRace::terms_of(const Partial& partial, std::size_t index) const {
  std::vector<Bits> terms;
  terms.reserve(partial.ranks.size());
  for (const int rank : partial.ranks)
    terms.push_back(next_.at(rank, 0, BlockPattern::entry_at(index + partial.shift)));
  return terms;
}

bool BcubeRace::fits(Partial& partial, std::size_t index, Bits actual) const {
  if (index + partial.shift >= case_.count) return false;
  partial.answers.resize(BlockPattern::period);
  std::optional<Expected>& answer = partial.answers[BlockPattern::entry_at(index + partial.shift)];
  if (!answer) answer = reference_.reduce(terms_of(partial, index));
  if (reference_.within(*answer, actual)) return true;
  if (!reference_.is_exempt(*answer, actual)) return false;
  // Where no one answer is promised, a reduction still leaves the range, gives a zero or picks a term.
  const Real value = numbers_.decode(actual);
  return !std::isfinite(value) || value == 0 || std::ranges::count(terms_of(partial, index), actual) > 0;
}

bool BcubeRace::explains(std::size_t index, Bits actual) {
  if (std::ranges::any_of(seen_, [&](Partial& partial) { return fits(partial, index, actual); })) return true;
  std::vector<Partial> partials = partials_at(index);
  for (Partial& partial : partials) {
    if (!fits(partial, index, actual)) continue;
    seen_.push_back(std::move(partial));
    return true;
  }
  return case_.type == DataType::float16 && std::ranges::any_of(partials, [&](const Partial& partial) {
           return fits_lost_stores(case_.op, terms_of(partial, index), std::nullopt, actual);
         });
}

bool BcubeRace::is_torn(std::size_t index, Bits actual, Bits right) const {
  const auto shares_top_byte = [&](Bits bits) { return (bits ^ actual) >> (numbers_.width - 8) == 0; };
  return shares_top_byte(right) || std::ranges::any_of(partials_at(index), [&](const Partial& partial) {
           return shares_top_byte(reference_.reduce(terms_of(partial, index)).bits);
         });
}

}  // namespace lockstep::conformance
