// The default check must catch every planted fault, call it by its name, and pass the clean engine.

#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>

#include "lib/os/machine.hpp"
#include "tests/planted/harness.hpp"

namespace lockstep::planted {

void PrintTo(const Fault& fault, std::ostream* stream) { *stream << fault.name; }

namespace {

using Planted = testing::TestWithParam<Fault>;

TEST_P(Planted, IsCaughtByTheDefaultCheck) {
  const Fault& fault = GetParam();
  // Two ranks hold 2 GiB each, and the checker takes only a third of what is free.
  if (fault.name == "nothing_past_two_gibibytes" && available_memory() < (std::uint64_t{13} << 30))
    GTEST_SKIP() << "this fault needs 13 GiB of free memory";
  conformance::CheckSettings settings = default_check(fault);
  settings.stop_at_first_failure = true;
  settings.time_to_shrink = Seconds(0);
  const conformance::CheckResult result = check_with(fault, settings);
  const std::string summary = summary_of(result);

  EXPECT_FALSE(result.passed()) << summary;
  const auto named = [&](const conformance::Cause& cause) {
    return cause.smallest.finding.fits(fault.symptom);
  };
  EXPECT_TRUE(std::ranges::any_of(result.causes, named)) << summary;
}

INSTANTIATE_TEST_SUITE_P(reported, Planted, testing::ValuesIn(reported_faults()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(arithmetic, Planted, testing::ValuesIn(arithmetic_faults()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(transport, Planted, testing::ValuesIn(transport_faults()),
                         testing::PrintToStringParamName());

TEST(clean, TheWrappedEnginePassesTheWholeDefaultCheck) {
  conformance::CheckSettings settings;
  settings.method = {"shm", {.method = "shm"}};
  const conformance::CheckResult result = check_with(find_fault("none"), settings);
  std::cout << summary_of(result) << '\n';
  EXPECT_TRUE(result.passed(true));
  EXPECT_GT(result.calls, 10000U);
}

}  // namespace
}  // namespace lockstep::planted
