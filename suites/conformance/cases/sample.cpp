#include "suites/conformance/cases/sample.hpp"

#include <algorithm>
#include <numeric>

#include "lib/aligned_memory.hpp"
#include "suites/conformance/cases/layout.hpp"
#include "suites/conformance/cases/sizes.hpp"

namespace lockstep::conformance {
namespace {

template <class T>
bool allows(const std::vector<T>& choices, T value) {
  return choices.empty() || std::ranges::count(choices, value) > 0;
}

/// Faults gather where the use is, and where the arithmetic is.
double weight_of(Collective collective) {
  if (collective == Collective::all_reduce) return 10;
  if (collective == Collective::barrier) return 0.2;
  return reduces(collective) ? 2.5 : 1;
}

double weight_of(int ranks) { return ranks == 1 ? 0.5 : ranks == 2 ? 4 : ranks <= 4 ? 2.5 : 1.5; }

template <class Items>
double total_weight(const Items& items) {
  double total = 0;
  for (const auto item : items) total += weight_of(item);
  return total;
}

std::vector<int> numbers_below(int limit) {
  std::vector<int> numbers(static_cast<std::size_t>(limit));
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

std::vector<Combination> supported_for(const Subject& subject, Collective collective) {
  std::vector<Combination> found;
  for (const Combination& combination : subject.supported) {
    if (combination.collective == collective) found.push_back(combination);
  }
  return found;
}

/// Sums of floats are what training runs on, so they are dealt more often.
std::vector<Combination> with_more_sums(const std::vector<Combination>& combinations) {
  std::vector<Combination> cards;
  for (const Combination& one : combinations) {
    const bool plain_sum = reduces(one.collective) && one.op == Op::sum && one.extra == Extra::none;
    cards.insert(cards.end(), !plain_sum ? 1 : is_float(one.type) ? 6 : 2, one);
  }
  return cards;
}

/// Makes the cases of one collective at one rank count.
class Sampler {
 public:
  Sampler(const Scope& scope, const Subject& subject, Collective collective, int ranks,
          std::vector<Case>& cases)
      : scope_(scope),
        subject_(subject),
        ranks_(ranks),
        cases_(cases),
        combinations_(supported_for(subject, collective)),
        dice_(fold(scope.seed, collective, ranks)),
        roots_(numbers_below(ranks), dice_.roll()),
        counts_(scope.counts, dice_.roll()) {}

  /// Every combination, at a size with whole vectors and a tail. Then again with each other kind of
  /// values, as long as the seconds last.
  void cover(double seconds) {
    const double before = spent_;
    for (std::size_t kind = 0; kind < all_values.size(); ++kind) {
      for (const Combination& combination : combinations_) {
        const std::vector<Values> kinds = values_for(combination);
        if (kind >= kinds.size() || (kind > 0 && spent_ - before > seconds)) continue;
        Case c = draft(combination);
        c.values = kinds[kind];
        c.count = count_or(129 + static_cast<std::size_t>(dice_.below(256)));
        add(c);
        c.count = count_or(1);
        if (kind == 0) add(c);
      }
    }
  }

  /// Every count up to just past the rank count, in and out of place, as long as the seconds last.
  void start_small(double seconds) {
    Deck<Combination> deck(combinations_, dice_.roll());
    const double end = spent_ + seconds;
    for (int step = 0; step < 2 * (ranks_ + 2) && spent_ < end; ++step) {
      Case c = draft(deck.deal());
      c.count = count_or(static_cast<std::size_t>(step / 2));
      c.in_place = can_be_in_place(c.collective) && step % 2 == 1;
      add(c);
    }
  }

  /// Sizes from every band, with everything else drawn, until the seconds are spent.
  void sweep(double seconds) {
    Deck<Combination> deck(with_more_sums(combinations_), dice_.roll());
    for (const Band band : bands) {
      Sizes sizes(band, ranks_, dice_.roll());
      const double end = spent_ + seconds / bands.size();
      for (bool first = band.low == 0; first || spent_ < end; first = false) {
        Case c = draft(deck.deal());
        c.count = count_or(sizes.next(c));
        add(paced(c));
      }
    }
  }

  /// Every combination at every edge, in and out of place.
  void exhaust() {
    for (const Combination& combination : combinations_) {
      const std::vector<Values> kinds = values_for(combination);
      std::size_t turn = 0;
      for (const std::size_t count :
           scope_.counts.empty() ? edge_counts(draft(combination)) : scope_.counts) {
        for (const bool in_place : {false, can_be_in_place(combination.collective)}) {
          Case c = draft(combination);
          c.count = count;
          c.in_place = in_place;
          c.values = kinds[turn / 2 % kinds.size()];
          c.root = static_cast<int>(turn++ / 2 % static_cast<std::size_t>(ranks_));
          add(paced(c));
        }
      }
    }
  }

  void mismatch(int rounds) {
    Deck<Combination> deck(combinations_, dice_.roll());
    for (int round = 0; round < rounds; ++round) {
      for (const Mismatch kind : std::span(all_mismatches).subspan(1)) add_mismatch(deck, kind);
    }
  }

  [[nodiscard]] double spent() const { return spent_; }

 private:
  void add_mismatch(Deck<Combination>& deck, Mismatch kind) {
    for (std::size_t tries = 0; tries < combinations_.size(); ++tries) {
      Case c{deck.deal(), ranks_, roots_.deal()};
      if (!can_mismatch(c, kind)) continue;
      c.count = count_or(std::size_t{25} << dice_.below(15));
      c.mismatch = kind;
      return add(c);
    }
  }

  Case draft(const Combination& combination) {
    const std::vector<Values> kinds = values_for(combination);
    Case c{combination, ranks_, roots_.deal()};
    c.in_place = can_be_in_place(c.collective) && dice_.one_in(2);
    c.offset = dice_.one_in(3) ? 1 + dice_.below(static_cast<int>(cache_line / size_of(c.type)) - 1) : 0;
    c.shared = subject_.ours && dice_.one_in(c.collective == Collective::all_reduce ? 4 : 16);
    c.values = kinds[dice_.one_in(3) ? 0 : dice_.roll() % kinds.size()];
    c.seed = static_cast<std::uint32_t>(dice_.below(1000000));
    if (subject_.furthest != Route::host && c.collective != Collective::barrier) route(c);
    return c;
  }

  /// Where there are streams, they are what programs use.
  void route(Case& c) {
    using enum Route;
    constexpr std::array with_streams{host, device, stream, stream, stream, stream, graph, graph};
    c.route = subject_.furthest == device ? (dice_.one_in(2) ? host : device)
                                          : with_streams.at(dice_.roll() % with_streams.size());
    c.shared = c.route != host && dice_.one_in(4);
  }

  Case paced(Case c) {
    // Only a late rank shows whether a barrier holds the others.
    if (dice_.one_in(c.collective == Collective::barrier ? 2 : 40)) {
      c.pacing = Pacing::skewed;
    } else if (dice_.one_in(5)) {
      constexpr std::array several{Pacing::repeated, Pacing::back_to_back, Pacing::overlapped};
      c.pacing = several.at(dice_.roll() % several.size());
      c.calls = 2 + (buffer_bytes(c) <= bands[1].high && c.pacing != Pacing::repeated ? dice_.below(5) : 0);
    }
    return c;
  }

  std::size_t count_or(std::size_t count) { return scope_.counts.empty() ? count : counts_.deal(); }

  void add(Case c) {
    if (c.collective == Collective::barrier) c.count = 0;
    if (c.collective == Collective::barrier) c.offset = 0;
    spent_ += subject_.costs.of(c);
    cases_.push_back(std::move(c));
  }

  const Scope& scope_;
  const Subject& subject_;
  int ranks_;
  std::vector<Case>& cases_;
  std::vector<Combination> combinations_;
  Dice dice_;
  Deck<int> roots_;
  Deck<std::size_t> counts_;
  double spent_ = 0;
};

/// Mixes the collectives, as programs do. A run that is cut short then loses the same part of each.
std::vector<Case> interleaved(std::vector<std::vector<Case>> lists) {
  constexpr std::size_t rounds = 1000;
  std::vector<Case> cases;
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::vector<Case>& list : lists) {
      const std::size_t end = ceil_div(list.size() * (round + 1), rounds);
      for (std::size_t i = ceil_div(list.size() * round, rounds); i < end; ++i)
        cases.push_back(std::move(list[i]));
    }
  }
  return cases;
}

}  // namespace

int Scope::covering_ranks() const {
  int best = 1;
  for (const int count : ranks) best = count > 1 && (best == 1 || count < best) ? count : best;
  return best;
}

double Scope::share_of(int rank_count) const { return weight_of(rank_count) / total_weight(ranks); }

bool Scope::includes(const Combination& combination) const {
  const bool has_type = combination.collective != Collective::barrier;
  return allows(collectives, combination.collective) &&
         (has_type ? allows(types, combination.type) : types.empty() && counts.empty()) &&
         (reduces(combination.collective) ? allows(ops, combination.op) : ops.empty());
}

bool Scope::includes(const Case& c) const {
  return includes(static_cast<const Combination&>(c)) && allows(ranks, c.ranks) && allows(counts, c.count);
}

std::vector<Case> sample(const Scope& scope, const Subject& subject, int ranks) {
  std::vector<Collective> collectives;
  for (const Collective collective : all_collectives) {
    if (!supported_for(subject, collective).empty()) collectives.push_back(collective);
  }
  const double budget = scope.budget.count() * scope.share_of(ranks);
  std::vector<std::vector<Case>> lists;
  for (const Collective collective : collectives) {
    Sampler sampler(scope, subject, collective, ranks, lists.emplace_back());
    const double seconds = budget * weight_of(collective) / total_weight(collectives);
    if (scope.full || ranks == scope.covering_ranks())
      sampler.cover(scope.full ? Deadline::longest.count() : seconds / 2);
    sampler.start_small(seconds / 2);
    sampler.sweep(seconds - sampler.spent());
    if (scope.full) sampler.exhaust();
    if (subject.ours && ranks > 1) sampler.mismatch(seconds > 0.5 ? 3 : seconds > 0.05 ? 1 : 0);
  }
  return interleaved(std::move(lists));
}

std::vector<Case> huge_cases(const Scope& scope, const Subject& subject) {
  std::vector<Case> cases;
  if (!scope.counts.empty() || (!scope.full && scope.budget < default_budget)) return cases;
  for (const Collective collective : all_collectives) {
    for (const Combination& combination : supported_for(subject, collective)) {
      if (collective == Collective::barrier ||
          (reduces(collective) && combination.op != Op::bit_xor && combination.op != Op::max))
        continue;
      // One byte type passes 2^31 elements; one wide type passes 2 GiB with a count that fits an int.
      const bool wanted =
          combination.type == DataType::int8 || (scope.full && combination.type == DataType::int64);
      const auto same = [&](const Case& c) {
        return c.collective == collective && c.type == combination.type;
      };
      if (!wanted || std::ranges::any_of(cases, same)) continue;
      Case c{combination, scope.covering_ranks()};
      c.in_place = can_be_in_place(collective);
      c.route = std::min(subject.furthest, Route::device);
      c.count = 1;
      c.count = (std::uint64_t{1} << 31) / buffer_bytes(c) + 4099;
      cases.push_back(c);
    }
    if (!scope.full) break;
  }
  return cases;
}

}  // namespace lockstep::conformance
