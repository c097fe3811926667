#include "suites/conformance/known_crashes.hpp"

#include <gtest/gtest.h>

namespace lockstep::conformance {
namespace {

const bench::Point crashing{Collective::reduce, DataType::float32, Op::sum, 2, 1, 1024, true};
const bench::Point harmless{Collective::reduce, DataType::float32, Op::sum, 2, 1, 512, true};

/// The warnings for a sweep of both points that ends when rank 1 is at `position`.
std::vector<std::string> warnings(const std::string& position, const std::string& version = "4.0.2",
                                  Outcome::Kind kind = Outcome::Kind::failed) {
  const Outcome outcome{.kind = kind, .rank = 1, .positions = {crashing.text(), position}};
  const bench::SweepResult result{.points = {harmless, crashing}, .methods = {{"mpi@old", outcome}}};
  // Which bugs apply goes by the library that was loaded, so any method that is always built will do.
  bench::Comparison comparison;
  comparison.methods.emplace_back().options.method = "shm";
  return name_known_crashes(result, comparison, {{.library = "MPICH", .version = version}});
}

TEST(KnownCrashes, NamesTheBugOfTheCallThatFailedWithItsAdvice) {
  const std::vector<std::string> texts = warnings(crashing.text());
  ASSERT_EQ(texts.size(), 1U);
  EXPECT_TRUE(texts[0].starts_with("mpi@old: the call that failed has the known bug mpich_reduce_in_place: "))
      << texts[0];
  EXPECT_TRUE(texts[0].ends_with("\n  to avoid it: reduce out of place")) << texts[0];
}

TEST(KnownCrashes, BlamesNoBugForAnotherFailure) {
  EXPECT_TRUE(warnings(harmless.text()).empty()) << "another call";
  EXPECT_TRUE(warnings("start-up").empty()) << "no call";
  EXPECT_TRUE(warnings(crashing.text(), "4.1").empty()) << "another version";
  EXPECT_TRUE(warnings(crashing.text(), "4.0.2", Outcome::Kind::timed_out).empty()) << "a hang";
}

}  // namespace
}  // namespace lockstep::conformance
