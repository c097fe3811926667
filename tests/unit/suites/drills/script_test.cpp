#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include <lockstep/error.hpp>

#include "suites/drills/random_script.hpp"

namespace lockstep::drill {
namespace {

std::string refusal_of(const std::string& text, const JobTraits& traits = {}) {
  try {
    check_script(parse_script(text), traits);
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::invalid_argument);
    return error.what();
  }
  return "";
}

TEST(Script, ReadsEachPart) {
  using std::chrono::microseconds;
  const Script expected{{Action::freeze, {2, 0}, 5, Phase::last_collective, microseconds(3000)},
                        {Action::kill, {1}, 0, Phase::reset},
                        {Action::join, {}, 9},
                        {Action::term, {0}, 12, Phase::start, microseconds(7)}};
  EXPECT_EQ(parse_script("freeze:2+0@5:last-collective+3ms, kill:1@reset,join@9,term:0@12+7us,"), expected);
}

TEST(Script, RefusesWithTheCause) {
  const std::map<std::string, std::string> causes{{"", "empty"},
                                                  {"kill", "ACTION:RANK@STEP:PHASE"},
                                                  {"shoot:1@5", "choose from kill, term"},
                                                  {"kill@5", "name a rank"},
                                                  {"kill:@5", "a rank is a whole number"},
                                                  {"kill:1+@5", "a rank is a whole number"},
                                                  {"kill:1+1@5", "named twice"},
                                                  {"kill:1@0", "a step is a whole number"},
                                                  {"kill:1@99999999999999999999", "a step is a whole number"},
                                                  {"kill:1@5:lunch", "choose from start, epoch"},
                                                  {"kill:1@update", "give a step"},
                                                  {"kill:1@5:reset", "takes no step"},
                                                  {"kill:1@5+3", "us or ms"},
                                                  {"kill:1@5+99999ms", "a delay is"},
                                                  {"join:1@5", "only a step"},
                                                  {"kill:1@5,kill:0@4", "in order"},
                                                  {"kill:4@5", "ranks are 0 to 3"},
                                                  {"kill:1@21", "20 steps"},
                                                  {"kill:0+1+2+3@5", "no worker"},
                                                  {"term:1@3,join@5", "needs a kill"}};
  for (const auto& [text, cause] : causes) EXPECT_NE(refusal_of(text).find(cause), std::string::npos) << text;
  EXPECT_NE(refusal_of("kill:1@reset", {.reforms = false}).find("restarts from a checkpoint"),
            std::string::npos);
  EXPECT_NE(refusal_of("kill:1@2,join@4", {.takes_newcomers = false}).find("no newcomers"),
            std::string::npos);
}

TEST(Script, ADamagedOneIsRefusedOrReadsBackTheSame) {
  std::mt19937 random(1);
  const std::string marks = "0123456789:@+,- usmkil\xff";
  int accepted = 0;
  for (int seed = 0; seed < 3000; ++seed) {
    std::string text = text_of(draw_script(seed, {}).script);
    text.replace(random() % text.size(), random() % 3, random() % 2, marks[random() % marks.size()]);
    if (!refusal_of(text).empty()) continue;
    ASSERT_EQ(parse_script(text_of(parse_script(text))), parse_script(text)) << text;
    ++accepted;
  }
  EXPECT_GT(accepted, 100);
  EXPECT_LT(accepted, 2900);
}

TEST(DrawnScript, EveryScriptIsValidAndLeavesAWorkerWithTheState) {
  for (std::uint64_t seed = 0; seed < 5000; ++seed) {
    const JobTraits traits{.ranks = 2 + static_cast<int>(seed / 19 % 7),
                           .takes_newcomers = seed / 200 % 4 != 0};
    const Script script = draw_script(seed, traits).script;
    SCOPED_TRACE(text_of(script));
    ASSERT_EQ(parse_script(text_of(script)), script);
    ASSERT_EQ(refusal_of(text_of(script), traits), "");
    int holders = traits.ranks;
    for (const Fault& fault : script) {
      if (fault.action == Action::join) ++holders;
      const int rank_count =
          holders + (fault.phase == Phase::abort || fault.phase == Phase::transfer ? 1 : 0);
      for (const int rank : fault.ranks) ASSERT_LT(rank, rank_count);
      const bool is_newcomer = fault.phase == Phase::transfer && fault.ranks.front() == holders;
      if (fault.is_loss() && !is_newcomer) holders -= static_cast<int>(fault.ranks.size());
      ASSERT_GE(holders, 1);
      ASSERT_LE(fault.step, traits.steps - 8);
    }
  }
}

TEST(DrawnScript, AnyRunOfSeedsCoversEveryActionAndEveryPhase) {
  for (const std::uint64_t first : {1, 1000}) {
    std::set<Action> actions;
    std::set<Phase> phases;
    for (std::int64_t i = 0; i < count_scenarios({}); ++i) {
      for (const Fault& fault : draw_script(first + i, {}).script) {
        actions.insert(fault.action);
        phases.insert(fault.phase);
      }
    }
    EXPECT_EQ(actions.size(), 6U);
    EXPECT_EQ(phases.size(), 11U);
  }
}

TEST(DrawnScript, AMethodThatRestartsGetsOnlyWhatItCanTake) {
  const JobTraits traits{.reforms = false, .takes_newcomers = false};
  for (std::uint64_t seed = 0; seed < 500; ++seed)
    ASSERT_EQ(refusal_of(text_of(draw_script(seed, traits).script), traits), "");
}

}  // namespace
}  // namespace lockstep::drill
