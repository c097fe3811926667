#include "suites/conformance/worker/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <span>
#include <utility>

#include "suites/conformance/oracle/inputs.hpp"
#include "suites/conformance/oracle/lost_stores.hpp"
#include "suites/conformance/oracle/tape.hpp"
#include "suites/conformance/worker/overtaking.hpp"

namespace lockstep::conformance {
namespace {

using Terms = std::vector<Bits>;

struct Clue {
  std::size_t entry;
  Bits actual;
  /// Each rank's input, or the one that was moved.
  Terms terms;
  Expected expected;
};

class Diagnosis {
 public:
  Diagnosis(const Evidence& evidence, Finding& finding)
      : evidence_(evidence),
        case_(evidence.c),
        numbers_(Numbers::of(case_.type)),
        reference_(case_, evidence.ours),
        finding_(finding) {
    for (const WrongElement& element : evidence.elements)
      clues_.push_back(clue_at(Tape::entry_at(element.index), element.actual));
  }

  void run() {
    consider(Symptom::unwritten, "", [&](const Clue& clue) { return is_unwritten(clue); });
    if (reduces(case_.collective)) is_float(case_.type) ? consider_flushing() : consider_integers();
    consider_other_calls();
    if (reduces(case_.collective) && !evidence_.ours) consider_gloo();
    if (reduces(case_.collective)) consider_shares();
    if (reduces(case_.collective)) consider_arithmetic();
    if (finding_.symptoms.empty()) consider_displacement();
    consider(Symptom::bit_flipped, "",
             [](const Clue& clue) { return std::has_single_bit(clue.actual ^ clue.expected.bits); });
    if (case_.values == Values::subnormal && reduces(case_.collective) && !evidence_.ours)
      consider_flushed_partials();
    finding_.symptoms.push_back(Symptom::wrong_value);
  }

 private:
  using Explains = std::function<bool(const Clue&)>;

  void conclude(Symptom symptom, const std::string& detail) {
    if (finding_.symptoms.empty()) finding_.detail = detail;
    finding_.symptoms.push_back(symptom);
  }

  void consider(Symptom symptom, const std::string& detail, const Explains& explains) {
    if (!finding_.fits(symptom) && std::ranges::all_of(clues_, explains)) conclude(symptom, detail);
  }

  /// For a symptom of a known bug, behind whose first elements another fault could hide.
  void consider_exactly(Symptom symptom, const std::string& detail, const Explains& explains) {
    if (finding_.fits(symptom) || !std::ranges::all_of(clues_, explains)) return;
    std::vector<std::optional<Bits>> explained(Tape::period);
    const bool fits = every_wrong_element([&](std::size_t, const Clue& clue) {
      return std::exchange(explained[clue.entry], clue.actual) == clue.actual || explains(clue);
    });
    if (fits) conclude(symptom, detail);
  }

  /// Of a reduction.
  [[nodiscard]] bool every_wrong_element(const std::function<bool(std::size_t, const Clue&)>& test) const {
    std::vector<std::optional<Clue>> by_entry(Tape::period);
    const std::size_t count = evidence_.output.size() / size_of(case_.type);
    for (std::size_t index = evidence_.elements.front().index, entry = Tape::entry_at(index); index < count;
         ++index, ++entry) {
      if (index % Tape::period == 0 || entry == Tape::period) entry = Tape::entry_at(index);
      std::optional<Clue>& clue = by_entry[entry];
      if (!clue) clue = clue_at(entry, 0);
      clue->actual = numbers_.load(evidence_.output.data(), index);
      const bool is_right =
          reference_.within(clue->expected, clue->actual) || reference_.excused(clue->expected, clue->actual);
      if (!is_right && !test(index, *clue)) return false;
    }
    return true;
  }

  [[nodiscard]] Clue clue_at(std::size_t entry, Bits actual) const {
    const Terms terms = terms_at(evidence_.block, evidence_.call, entry);
    return {entry, actual, terms, answer(terms)};
  }

  /// Considers that the engine computed rightly, but from altered terms.
  void consider_terms(Symptom symptom, const std::string& detail,
                      const std::function<void(const Clue&, Terms&)>& alter) {
    consider(symptom, detail, [&](const Clue& clue) {
      Terms terms = clue.terms;
      alter(clue, terms);
      return reference_.within(answer(terms), clue.actual);
    });
  }

  /// Considers that the engine computed rightly, but for another case.
  void consider_case(Symptom symptom, const std::string& detail, const Case& other) {
    const Reference reference(other, evidence_.ours);
    consider(symptom, detail,
             [&](const Clue& clue) { return reference.within(reference.reduce(clue.terms), clue.actual); });
  }

  [[nodiscard]] Terms terms_at(const Block& block, int call, std::size_t entry) const {
    const Inputs inputs(case_, call);
    if (block.rank != Block::all_ranks) return {inputs.at(block.rank, block.number, entry)};
    Terms terms;
    inputs.gather(block.number, entry, terms);
    return terms;
  }

  [[nodiscard]] Expected answer(const Terms& terms) const {
    return reduces(case_.collective) ? reference_.reduce(terms) : reference_.exactly(terms.front());
  }

  [[nodiscard]] bool is_unwritten(const Clue& clue) const {
    if (clue.actual == poison(numbers_, clue.expected.bits)) return true;
    const Block& block = evidence_.block;
    const int lay_here = reduces(case_.collective) ? block.number : block.rank;
    return case_.in_place &&
           clue.actual == Inputs(case_, evidence_.call).at(evidence_.rank, lay_here, clue.entry);
  }

  /// Whatever the order, a saturating sum lies between that of adding the positive terms first, and last.
  [[nodiscard]] bool is_saturated(const Clue& clue) const {
    const auto [up, down] = sums_by_sign(clue);
    const auto clamp = [&](Wide value) { return std::clamp(value, numbers_.least(), numbers_.most()); };
    const Wide actual = numbers_.integer(clue.actual);
    return actual >= clamp(clamp(up) + down) && actual <= clamp(up + clamp(down));
  }

  /// Some additions saturate and others wrap, as when one lands in a vector and the next in a scalar tail.
  /// Each that saturates replaces two or more terms by an end of the range.
  [[nodiscard]] bool is_partly_saturated(const Clue& clue) const {
    const auto [up, down] = sums_by_sign(clue);
    if (up <= numbers_.most() && down >= numbers_.least()) return false;
    // With more ranks there are too many ways to try, and one of them would fit any value.
    if (case_.ranks > 12) return true;
    for (unsigned kept = 0; kept < 1U << case_.ranks; ++kept) {
      Bits rest = clue.actual;
      for (std::size_t rank = 0; rank < clue.terms.size(); ++rank)
        rest -= (kept >> rank & 1) * clue.terms[rank];
      for (int ends = 1; 2 * ends <= case_.ranks - std::popcount(kept); ++ends) {
        // The top of the range is one below its bottom, modulo the width.
        const Bits tops = (static_cast<Bits>(ends * numbers_.least()) - rest) & numbers_.mask;
        if (tops <= static_cast<Bits>(ends)) return true;
      }
    }
    return false;
  }

  [[nodiscard]] std::pair<Wide, Wide> sums_by_sign(const Clue& clue) const {
    Wide up = 0;
    Wide down = 0;
    for (const Bits bits : clue.terms) (numbers_.integer(bits) > 0 ? up : down) += numbers_.integer(bits);
    return {up, down};
  }

  void consider_integers() {
    // Partial saturation fits many values, so alone it is a late guess.
    if (case_.op == Op::sum &&
        std::ranges::all_of(clues_, [&](const Clue& clue) { return is_saturated(clue); }))
      consider_saturation();
    Case other = case_;
    other.type = static_cast<DataType>(static_cast<int>(case_.type) ^ 1);
    const Reference reference(other, evidence_.ours);
    consider_exactly(Symptom::signedness, fmt::format("that is the answer for {}", name_of(other.type)),
                     [&](const Clue& clue) { return reference.reduce(clue.terms).bits == clue.actual; });
  }

  void consider_saturation() {
    consider_exactly(Symptom::saturated, "",
                     [&](const Clue& clue) { return is_saturated(clue) || is_partly_saturated(clue); });
  }

  [[nodiscard]] bool is_lost_store(const Clue& clue) const {
    if (case_.type != DataType::float16 || case_.op > Op::max) return false;
    const bool assigns_over_poison = case_.collective == Collective::reduce && !case_.in_place;
    return fits_lost_stores(
        case_.op, clue.terms,
        assigns_over_poison ? std::optional(poison(numbers_, clue.expected.bits)) : std::nullopt,
        clue.actual);
  }

  void consider_gloo() {
    consider_exactly(Symptom::lost_store, "", [&](const Clue& clue) { return is_lost_store(clue); });
    if (case_.collective != Collective::all_reduce || evidence_.call + 1 == case_.calls) return;
    Overtaking overtaking(case_, evidence_.call);
    std::int64_t whole = 0;
    std::int64_t torn = 0;
    const bool fits = every_wrong_element([&](std::size_t index, const Clue& clue) {
      if (overtaking.explains(index, clue.actual)) return ++whole > 0;
      // Each rank's part is one message, which can break off at one place.
      return is_lost_store(clue) ||
             (overtaking.is_torn(index, clue.actual, clue.expected.bits) && ++torn <= case_.ranks);
    });
    // A message breaks off only after a packet, or a page.
    constexpr std::int64_t least_before_a_tear = 64;
    if (fits && whole > torn * least_before_a_tear)
      conclude(Symptom::overtaken, fmt::format("that is a partial result of call {}", evidence_.call + 2));
  }

  [[nodiscard]] bool is_flushed(const Clue& clue) const {
    const auto is_small = [&](Bits bits) { return std::abs(numbers_.decode(bits)) < numbers_.normal; };
    Terms terms = clue.terms;
    for (Bits& bits : terms) bits = is_small(bits) ? bits & numbers_.sign : bits;
    const bool lost = numbers_.decode(clue.actual) == 0 && numbers_.decode(clue.expected.bits) != 0;
    return (lost && is_small(clue.expected.bits)) || reference_.within(answer(terms), clue.actual);
  }

  void consider_flushing() {
    consider_exactly(Symptom::flushed, "", [&](const Clue& clue) { return is_flushed(clue); });
  }

  /// Any partial result of subnormals may have been flushed, which leaves zero or a sum of some of them.
  void consider_flushed_partials() {
    const bool adds = case_.op == Op::sum || case_.op == Op::average;
    consider_exactly(Symptom::flushed, "", [&](const Clue& clue) {
      Real most = 0;
      for (const Bits bits : clue.terms) most += adds ? std::abs(numbers_.decode(bits)) : 0;
      return is_flushed(clue) || std::abs(numbers_.decode(clue.actual)) <= most;
    });
  }

  void consider_other_calls() {
    for (const int distance : {-1, 1, -2, 2, -3, 3, -4, 4, -5, 5}) {
      const int call = evidence_.call + distance;
      if (call < 0 || call >= case_.calls) continue;
      const auto theirs = [&](const Clue& clue) { return terms_at(evidence_.block, call, clue.entry); };
      consider_terms(Symptom::stale, fmt::format("that is the answer to call {}", call + 1),
                     [&](const Clue& clue, Terms& terms) { terms = theirs(clue); });
      for (std::size_t rank = 0; rank < clues_.front().terms.size(); ++rank) {
        consider_terms(Symptom::stale, fmt::format("rank {}'s share is that of call {}", rank, call + 1),
                       [&](const Clue& clue, Terms& terms) { terms[rank] = theirs(clue)[rank]; });
      }
    }
  }

  void consider_shares() {
    for (int rank = 0; rank < case_.ranks && case_.ranks > 1; ++rank) {
      consider_terms(Symptom::share_missing, fmt::format("that is the answer without rank {}", rank),
                     [&](const Clue&, Terms& terms) { terms.erase(terms.begin() + rank); });
    }
    for (int rank = 0; rank < case_.ranks; ++rank) {
      consider_terms(Symptom::share_doubled,
                     fmt::format("that is the answer with rank {} counted twice", rank),
                     [&](const Clue& clue, Terms& terms) {
                       terms.push_back(clue.terms[static_cast<std::size_t>(rank)]);
                     });
    }
  }

  void consider_arithmetic() {
    for (const Op op : all_ops) {
      Case other = case_;
      other.op = op;
      if (!applies_to(op, case_.type) || (op == Op::sum && case_.op == Op::average)) continue;
      consider_case(Symptom::wrong_op, fmt::format("that is the answer for {}", name_of(op)), other);
    }
    if (case_.op == Op::average) consider_division();
    if (!is_float(case_.type) && case_.op == Op::sum) consider_saturation();
    if (!is_float(case_.type)) return;
    consider(Symptom::precision_lost, "", [&](const Clue& clue) {
      Real scale = std::abs(numbers_.decode(clue.expected.bits));
      for (const Bits bits : clue.terms) scale = std::max(scale, std::abs(numbers_.decode(bits)));
      const Real error = std::abs(numbers_.decode(clue.actual) - numbers_.decode(clue.expected.bits));
      return error <= scale * std::max(numbers_.unit * 2, 1.0L / 128) * case_.ranks;
    });
  }

  void consider_division() {
    Case other = case_;
    other.op = Op::sum;
    consider_case(Symptom::misdivided, "that is the sum, not divided", other);
    if (is_float(case_.type)) {
      return consider(Symptom::misdivided, "that is the sum divided twice", [&](const Clue& clue) {
        const Real twice = numbers_.decode(clue.expected.bits) / case_.ranks;
        return std::abs(numbers_.decode(clue.actual) - twice) <= std::abs(twice) / 4 + numbers_.tiny;
      });
    }
    const auto value = [&](Bits bits) { return numbers_.integer(bits); };
    consider(Symptom::misdivided, "that is the sum divided twice",
             [&](const Clue& clue) { return value(clue.actual) == value(clue.expected.bits) / case_.ranks; });
    consider(Symptom::misdivided, "that is not rounded toward zero", [&](const Clue& clue) {
      return value(clue.actual) == value(clue.expected.bits) + (value(clue.actual) > 0 ? 1 : -1);
    });
  }

  /// Looks for the values elsewhere: in this block, in its rank's other blocks, or at another rank. It goes
  /// by the last clues, since the first may be whatever filled the gap.
  void consider_displacement() {
    const Block& own = evidence_.block;
    const std::size_t run = evidence_.elements.back().index / Tape::period;
    const auto in_run = [&](const WrongElement& element) { return element.index / Tape::period == run; };
    const auto usable = static_cast<std::size_t>(std::ranges::count_if(evidence_.elements, in_run));
    const auto clues = std::span(clues_).last(std::min(usable, std::max<std::size_t>(4, usable / 2)));
    // Common values, and few of them, would be found somewhere by chance.
    const double chance = chance_of_fitting(clues);
    const auto is_telling = [&](double places) { return places * chance <= 1.0 / 32; };
    if (is_telling(Tape::period)) look_in(own, clues, Tape::period);
    for (int other = 0; other < case_.ranks && is_telling(case_.ranks); ++other) {
      look_in({own.rank, other}, clues, 1);
      if (own.rank != Block::all_ranks) look_in({other, own.number}, clues, 1);
    }
  }

  /// That the clues fit at a place chosen at random, going by how often their values occur in this block.
  [[nodiscard]] double chance_of_fitting(std::span<const Clue> clues) const {
    std::vector<Expected> answers(Tape::period);
    for (std::size_t entry = 0; entry < Tape::period; ++entry)
      answers[entry] = answer(terms_at(evidence_.block, evidence_.call, entry));
    double chance = 1;
    for (const Clue& clue : clues) {
      const auto fits = [&](const Expected& there) { return reference_.within(there, clue.actual); };
      // One place that fits may be where the value truly came from.
      const auto others = static_cast<double>(std::ranges::count_if(answers, fits) - 1);
      chance *= std::max(others / Tape::period, std::ldexp(1.0, -numbers_.width));
    }
    return chance;
  }

  void look_in(const Block& block, std::span<const Clue> clues, std::size_t distances) {
    for (std::size_t distance = 0; distance < distances && !finding_.fits(Symptom::shifted); ++distance) {
      const auto is_there = [&](const Clue& clue) {
        const Expected there =
            answer(terms_at(block, evidence_.call, (clue.entry + distance) % Tape::period));
        return reference_.within(there, clue.actual);
      };
      if (!std::ranges::all_of(clues, is_there)) continue;
      finding_.symptoms.push_back(Symptom::shifted);
      finding_.detail = origin(block, distance);
    }
  }

  [[nodiscard]] std::string origin(const Block& block, std::size_t distance) const {
    if (distance == 0 && block.rank == Block::all_ranks)
      return fmt::format("that belongs in block {}", block.number);
    if (distance == 0) return fmt::format("that comes from block {} of rank {}", block.number, block.rank);
    if (distance <= 64) return fmt::format("that belongs {} further on", distance);
    if (Tape::period - distance <= 64)
      return fmt::format("that belongs {} further back", Tape::period - distance);
    return "that belongs elsewhere in the block";
  }

  const Evidence& evidence_;
  const Case& case_;
  const Numbers& numbers_;
  Reference reference_;
  Finding& finding_;
  std::vector<Clue> clues_;
};

}  // namespace

void diagnose(const Evidence& evidence, Finding& finding) { Diagnosis(evidence, finding).run(); }

}  // namespace lockstep::conformance
