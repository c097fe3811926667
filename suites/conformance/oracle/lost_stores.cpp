#include "suites/conformance/oracle/lost_stores.hpp"

#include <algorithm>
#include <bit>
#include <set>
#include <vector>

namespace lockstep::conformance {
namespace {

/// Works out the values that a reduction can end with. Either side of each step may be the one assigned to.
class LossyReduction {
 public:
  using Results = std::set<Bits>;

  LossyReduction(Op op, std::optional<Bits> earlier) : op_(op), earlier_(earlier) {}

  [[nodiscard]] Results ring(std::span<const Bits> terms, std::size_t first, std::size_t stride) const {
    Results results{terms[first]};
    for (std::size_t i = 1; i < terms.size(); ++i)
      results = combine(results, {terms[(first + i * stride) % terms.size()]});
    return results;
  }

  [[nodiscard]] Results halving(std::span<const Bits> terms) const {
    if (terms.size() == 1) return {terms.front()};
    const std::size_t half = std::bit_floor(terms.size() - 1);
    return combine(halving(terms.first(half)), halving(terms.subspan(half)));
  }

  /// Each member of a group takes in the others' shares in rank order.
  [[nodiscard]] Results bcube(std::span<const Bits> terms, std::size_t base) const {
    if (terms.size() == 1) return {terms.front()};
    std::vector<Results> shares;
    const std::size_t each = terms.size() / base;
    for (std::size_t at = 0; at < terms.size(); at += each)
      shares.push_back(bcube(terms.subspan(at, each), base));
    Results all;
    for (std::size_t own = 0; own < base; ++own) {
      Results results = shares[own];
      for (std::size_t other = 0; other < base; ++other) {
        if (other != own) results = combine(results, shares[other]);
      }
      all.merge(results);
    }
    return all;
  }

 private:
  [[nodiscard]] Results combine(const Results& left, const Results& right) const {
    Results results;
    for (const Bits a : left) {
      for (const Bits b : right) {
        assign(a, apply(a, b), results);
        assign(b, apply(b, a), results);
      }
    }
    return results;
  }

  void assign(Bits operand, Bits value, Results& results) const {
    const auto is_lost_over = [&](Bits old, Bits fresh) {
      return half_.encode(static_cast<Real>(old)) == fresh;
    };
    for (const Bits result : {value, is_lost_over(operand, value) ? operand : value}) {
      results.insert(result);
      if (earlier_ && is_lost_over(*earlier_, result)) results.insert(*earlier_);
    }
  }

  [[nodiscard]] Bits apply(Bits a, Bits b) const {
    const Real x = half_.decode(a);
    const Real y = half_.decode(b);
    if (op_ == Op::min) return y < x ? b : a;
    if (op_ == Op::max) return x < y ? b : a;
    return half_.encode(op_ == Op::product ? x * y : x + y);
  }

  const Numbers& half_ = Numbers::of(DataType::float16);
  Op op_;
  std::optional<Bits> earlier_;
};

}  // namespace

int bcube_base(int ranks) {
  for (int base = 2;; ++base) {
    int power = 1;
    while (power < ranks) power *= base;
    if (power == ranks) return base;
  }
}

bool fits_lost_stores(Op op, std::span<const Bits> terms, std::optional<Bits> earlier, Bits actual) {
  const Numbers& half = Numbers::of(DataType::float16);
  const auto has_it = [&](const LossyReduction::Results& results) {
    return std::ranges::any_of(
        results, [&](Bits bits) { return bits == actual || (half.is_nan(bits) && half.is_nan(actual)); });
  };
  const LossyReduction reduction(op, earlier);
  for (std::size_t first = 0; first < terms.size(); ++first) {
    if (has_it(reduction.ring(terms, first, 1)) || has_it(reduction.ring(terms, first, terms.size() - 1)))
      return true;
  }
  const auto base = static_cast<std::size_t>(bcube_base(static_cast<int>(terms.size())));
  return has_it(reduction.halving(terms)) || has_it(reduction.bcube(terms, base));
}

}  // namespace lockstep::conformance
