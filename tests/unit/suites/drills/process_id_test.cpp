#include "suites/drills/process_id.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>

#include "launch/process/process.hpp"

namespace lockstep::drill {
namespace {

TEST(ProcessId, SignalsOnlyTheProcessThatItWasMadeFrom) {
  const launch::Process child({.command = {"sleep", "100"}});
  const std::vector<ProcessId> processes = descendants();
  ASSERT_EQ(processes.size(), 1U);
  ASSERT_EQ(processes[0].pid, child.pid());

  EXPECT_FALSE((ProcessId{child.pid(), processes[0].start_time - 1}).signal(SIGTERM));
  EXPECT_TRUE(processes[0].signal(SIGKILL));
  siginfo_t ending{};
  ASSERT_EQ(waitid(P_PID, child.pid(), &ending, WEXITED | WNOWAIT), 0);
  EXPECT_EQ(ending.si_status, SIGKILL);
  EXPECT_FALSE(processes[0].signal(SIGKILL)) << "a zombie is no victim";
  waitpid(child.pid(), nullptr, 0);
}

}  // namespace
}  // namespace lockstep::drill
