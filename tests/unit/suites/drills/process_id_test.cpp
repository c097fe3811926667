#include "suites/drills/target.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>

#include "launch/process/process.hpp"

namespace lockstep::drill {
namespace {

TEST(Target, SignalsOnlyTheProcessThatItWasMadeFrom) {
  const launch::Process child({.command = {"sleep", "100"}});
  const std::vector<Target> family = descendants();
  ASSERT_EQ(family.size(), 1U);
  ASSERT_EQ(family[0].pid, child.pid());

  EXPECT_FALSE((Target{child.pid(), family[0].born - 1}).signal(SIGTERM));
  EXPECT_TRUE(family[0].signal(SIGKILL));
  siginfo_t ending{};
  ASSERT_EQ(waitid(P_PID, child.pid(), &ending, WEXITED | WNOWAIT), 0);
  EXPECT_EQ(ending.si_status, SIGKILL);
  EXPECT_FALSE(family[0].signal(SIGKILL)) << "a zombie is no victim";
  waitpid(child.pid(), nullptr, 0);
}

}  // namespace
}  // namespace lockstep::drill
