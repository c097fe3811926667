#include "suites/checks/worker/diagnosis.hpp"

#include <gtest/gtest.h>

#include "lib/names.hpp"
#include "suites/checks/oracle/inputs.hpp"
#include "suites/checks/oracle/tape.hpp"

namespace lockstep::checks {
namespace {

/// Of sums of every type and kind of values, the share that is called shifted when the first `wrong` elements
/// hold the answers from `distance` further on, for inputs whose seed is greater by `seed_error`.
double share_called_shifted(std::size_t wrong, std::size_t distance, std::uint32_t seed_error) {
  int diagnosed = 0;
  int shifted = 0;
  for (const DataType type : all_data_types) {
    const Combination sum{Collective::all_reduce, type, "", Op::sum};
    for (const Values values : values_for(sum)) {
      for (std::uint32_t seed = 0; seed < 4; ++seed) {
        Case c{sum, 3, 0, Tape::period};
        c.values = values;
        c.seed = seed;
        const Reference reference(c, false);
        const auto answer = [&](std::uint32_t error, std::size_t index) {
          Case drawn = c;
          drawn.seed += error;
          std::vector<Bits> terms;
          Inputs(drawn, 0).gather(0, Tape::entry_at(index), terms);
          return reference.reduce(terms);
        };
        Evidence evidence{c, false, 0, 0, {Block::all_ranks, 0}};
        for (std::size_t index = 0; evidence.elements.size() < wrong && index < 900; ++index) {
          const Bits actual = answer(seed_error, index + distance).bits;
          if (!reference.within(answer(0, index), actual)) evidence.elements.push_back({index, actual});
        }
        if (evidence.elements.empty()) continue;
        Finding finding;
        diagnose(evidence, finding);
        ++diagnosed;
        shifted += finding.fits(Symptom::shifted) ? 1 : 0;
      }
    }
  }
  return static_cast<double>(shifted) / diagnosed;
}

TEST(Diagnosis, SeldomCallsUnrelatedValuesShifted) {
  for (const std::size_t wrong : {1, 2, 3, 24}) EXPECT_LT(share_called_shifted(wrong, 0, 100), 0.05) << wrong;
}

TEST(Diagnosis, CallsShiftedValuesShifted) { EXPECT_GT(share_called_shifted(24, 5, 0), 0.99); }

}  // namespace
}  // namespace lockstep::checks
