#include "suites/conformance/judge/case_filter.hpp"

#include <gtest/gtest.h>

namespace lockstep::conformance {
namespace {

TEST(CaseFilter, ASlowStartDoesNotUseUpTheTimeLimit) {
  const Case barrier{{Collective::barrier}, 2};
  const auto accepted_after = [&](int starts) {
    CaseFilter filter(Seconds(0));
    for (int start = 0; start < starts; ++start) filter.allow_for_start(Seconds(5));
    int accepted = 0;
    for (int offered = 0; offered < 500; ++offered) accepted += filter.accepts(barrier) ? 1 : 0;
    return accepted;
  };
  EXPECT_EQ(accepted_after(0), 100);
  EXPECT_EQ(accepted_after(100), 500);
}

}  // namespace
}  // namespace lockstep::conformance
