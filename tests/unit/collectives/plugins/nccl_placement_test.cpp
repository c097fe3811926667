#include <gtest/gtest.h>

#include "collectives/plugins/nccl/placement.hpp"

namespace lockstep::plugins::nccl {
namespace {

std::vector<int> pinned_to(const std::string& list, const std::vector<int>& allowed) {
  cpu_set_t set{};
  for (const int cpu : allowed) CPU_SET(cpu, &set);
  set = cpus_near(list, set);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

TEST(NcclPlacement, ARankKeepsToItsGpusNodeUnlessThatLeavesItOneCpu) {
  const std::vector allowed{0, 1, 16, 17, 40, 50};
  EXPECT_EQ(pinned_to("16-31,48-63", allowed), (std::vector{16, 17, 50}));
  EXPECT_EQ(pinned_to("1,40", allowed), (std::vector{1, 40}));
  for (const char* list : {"32-47", "", "none", "5000-99999999999"})
    EXPECT_EQ(pinned_to(list, allowed), allowed);
}

}  // namespace
}  // namespace lockstep::plugins::nccl
