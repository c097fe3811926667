#include "launch/cause.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <sys/wait.h>

#include "lib/names.hpp"

namespace lockstep::launch {
namespace {

using Kind = Outcome::Kind;

RankState exited(int status) { return {.status = W_EXITCODE(status, 0)}; }
RankState failed_with(ErrorCode code, int peer) {
  return {.status = SIGABRT, .error = RankError{code, peer, "why"}};
}

TEST(FirstCause, AChainOfVictimsLeadsToTheRankThatDied) {
  EXPECT_TRUE(rc::check([] {
    const int size = *rc::gen::inRange(1, 12);
    const int dead = *rc::gen::inRange(0, size);
    std::vector<RankState> ranks(size);
    ranks[dead].status = SIGKILL;
    // Each blames one that failed before it, or cannot say whom.
    for (int step = 1; step < size; ++step) {
      const int earlier = *rc::gen::inRange(-1, step);
      ranks[(dead + step) % size] = failed_with(*rc::gen::element(ErrorCode::peer_lost, ErrorCode::timeout),
                                                earlier < 0 ? -1 : (dead + earlier) % size);
    }
    const Outcome outcome = first_cause(ranks, *rc::gen::inRange(0, size));
    RC_ASSERT(outcome.cause == "rank " + std::to_string(dead) + " was killed by SIGKILL");
    RC_ASSERT(outcome.kind == Kind::failed && outcome.rank == dead && outcome.status == -1);
  }));
}

TEST(FirstCause, ARankThatStillRunsHung) {
  const Outcome outcome = first_cause({failed_with(ErrorCode::timeout, 1), {}}, 0);
  EXPECT_EQ(outcome.cause, "rank 1 hung, so the job timed out; rank 0 says: why");
  EXPECT_EQ(outcome.kind, Kind::timed_out);
}

TEST(FirstCause, RanksThatWaitForEachOtherEndTheTrail) {
  EXPECT_EQ(first_cause({failed_with(ErrorCode::timeout, 1), failed_with(ErrorCode::timeout, 0)}, 0).cause,
            "rank 1 failed (timeout): why");
}

TEST(FirstCause, AWatchdogThatFiredBlamesAStoppedRank) {
  RankState stuck = exited(1);
  stuck.stuck_for = 2;
  EXPECT_EQ(first_cause({stuck, {}, {.stopped = true}}, 0).rank, 2);
  EXPECT_EQ(first_cause({stuck, {}, {}}, 0).cause, "rank 0 timed out: stuck for 2 s");
}

TEST(FirstCause, TheCulpritsStatusIsPassedOn) {
  EXPECT_EQ(first_cause({failed_with(ErrorCode::peer_lost, 1), exited(2)}, 0).status, 2);
  EXPECT_EQ(first_cause({exited(77)}, 0).kind, Kind::unavailable);
}

TEST(RankError, ReadsBackWhatARankWrote) {
  EXPECT_TRUE(rc::check([](const std::string& message) {
    const ErrorCode code = *rc::gen::elementOf(enumerators<ErrorCode, ErrorCode::aborted>());
    const int peer = *rc::gen::inRange(-3, 7);
    const auto read =
        RankError::parse(std::string(name_of(code)) + " " + std::to_string(peer) + " " + message, 4);
    RC_ASSERT(read.has_value() == (peer >= -1 && peer < 4));
    if (read) RC_ASSERT(read->code == code && read->peer == peer && read->message == message);
  }));
  for (const char* text : {"", "timeout", "timeout 1", "timeout x why", "sorry 1 why"}) {
    EXPECT_FALSE(RankError::parse(text, 4)) << text;
  }
}

}  // namespace
}  // namespace lockstep::launch
