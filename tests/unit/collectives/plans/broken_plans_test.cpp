// The verifier is only worth something if it can say no.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "collectives/plans/builder.hpp"
#include "layouts.hpp"
#include "verifier/verifier.hpp"

namespace lockstep::verifier {
namespace {

using Plans = std::vector<Plan>;

std::optional<Flaw> flaw_of(const World& world, const Plans& plans) {
  try {
    prove(world, plans);
    return std::nullopt;
  } catch (const Refutation& refutation) {
    return refutation.flaw;
  }
}

/// What is wrong with a sound set of plans once `damage` has been at it.
std::optional<Flaw> after(std::string_view algorithm, Collective collective,
                          const std::function<void(Plans&)>& damage) {
  const World world{collective, 4};
  Plans plans = plans_of(find_algorithm(algorithm), world);
  EXPECT_EQ(flaw_of(world, plans), std::nullopt);
  damage(plans);
  return flaw_of(world, plans);
}

/// Its steps are a send to all, then a combine of all.
std::optional<Flaw> after_one_shot(const std::function<void(Plans&)>& damage) {
  return after("one_shot", Collective::all_reduce, damage);
}

TEST(BrokenPlans, AnInputCountedTwiceOrNever) {
  EXPECT_EQ(after_one_shot([](Plans& p) { p[1].steps[1].sources.push_back(own(Place::input)); }),
            Flaw::wrong_result);
  EXPECT_EQ(after_one_shot([](Plans& p) { p[0].steps[1].sources.erase(p[0].steps[1].sources.begin()); }),
            Flaw::wrong_result);
}

TEST(BrokenPlans, AnOutputNeverWritten) {
  EXPECT_EQ(after_one_shot([](Plans& p) { p[2].steps[1].place = Place::scratch; }), Flaw::wrong_result);
}

TEST(BrokenPlans, OneRankReducesInAnotherOrder) {
  EXPECT_EQ(after_one_shot([](Plans& p) { std::swap(p[3].steps[1].sources[0], p[3].steps[1].sources[1]); }),
            Flaw::order_differs);
}

TEST(BrokenPlans, ThePlanOfAnotherCollective) {
  const World world{Collective::all_gather, 2};
  Plans plans = plans_of(find_algorithm("direct"), world);
  EXPECT_EQ(flaw_of({Collective::all_to_all, 2}, plans), Flaw::mismatch);
  plans = plans_of(find_algorithm("direct"), {Collective::broadcast, 2, 1});
  EXPECT_EQ(flaw_of({Collective::all_reduce, 2}, plans), Flaw::wrong_result);
}

TEST(BrokenPlans, EveryoneReceivesFirst) {
  EXPECT_EQ(after_one_shot([](Plans& p) {
              for (Plan& plan : p) std::swap(plan.steps[0], plan.steps[1]);
            }),
            Flaw::deadlock);
}

TEST(BrokenPlans, AChannelWouldHaveToHoldTwoMessages) {
  Plans plans;
  for (int rank = 0; rank < 2; ++rank) {
    PlanBuilder plan({Collective::all_reduce, rank, 2}, 2, 1);
    for (const int c : {0, 1}) plan.send(chunk(c), Place::input, plan.others());
    for (const int c : {0, 1}) plan.combine(chunk(c), Place::output, plan.from_all(Place::input));
    plans.push_back(plan.finish());
  }
  EXPECT_EQ(flaw_of({Collective::all_reduce, 2}, plans), Flaw::deadlock);
  for (Plan& plan : plans) std::swap(plan.steps[1], plan.steps[2]);
  EXPECT_EQ(flaw_of({Collective::all_reduce, 2}, plans), std::nullopt);
  EXPECT_EQ(after_one_shot([](Plans& p) {
              p[0].steps[1].sources.push_back({1, Place::input});
            }),
            Flaw::deadlock);
}

TEST(BrokenPlans, AMessageNobodyTakes) {
  const Step stray{Step::Kind::send, chunk(0), Place::output, {1}, {}};
  EXPECT_EQ(after_one_shot([&](Plans& p) { p[0].steps.push_back(stray); }), Flaw::left_over);
  EXPECT_EQ(after("direct", Collective::broadcast, [&](Plans& p) { p[2].steps.push_back(stray); }),
            Flaw::left_over);
}

TEST(BrokenPlans, SenderAndReceiverDisagree) {
  EXPECT_EQ(after_one_shot([](Plans& p) { p[0].steps[1].sources[1].place = Place::scratch; }),
            Flaw::mismatch);
  EXPECT_EQ(after("ring", Collective::all_reduce, [](Plans& p) { p[1].steps[0].range.first = 2; }),
            Flaw::mismatch);
  EXPECT_EQ(after("bruck", Collective::all_reduce, [](Plans& p) { p[1].steps[0].range.count = 1; }),
            Flaw::mismatch);
}

TEST(BrokenPlans, AReadOfWhatWasNeverWritten) {
  EXPECT_EQ(after_one_shot([](Plans& p) { p[0].steps[1].sources[0].place = Place::scratch; }),
            Flaw::uninitialised);
  EXPECT_EQ(after_one_shot([](Plans& p) { p[0].steps[0].place = Place::output; }), Flaw::uninitialised);
}

TEST(BrokenPlans, RightOutOfPlaceButWrongInPlace) {
  EXPECT_EQ(after_one_shot([](Plans& p) { std::swap(p[0].steps[0], p[0].steps[1]); }), Flaw::overwritten);
  EXPECT_EQ(
      after("direct", Collective::all_to_all,
            [](Plans& p) { std::rotate(p[0].steps.begin(), p[0].steps.begin() + 1, p[0].steps.end()); }),
      Flaw::overwritten);
}

TEST(BrokenPlans, AValueIsFinishedTwice) {
  const Step reopen{Step::Kind::combine, chunk(0), Place::scratch, {}, {own(Place::output)}};
  EXPECT_EQ(after_one_shot([&](Plans& p) { p[0].steps.push_back(reopen); }), Flaw::wrong_stage);
  EXPECT_EQ(after_one_shot([](Plans& p) { p[0].steps[1].sources[0].place = Place::output; }),
            Flaw::wrong_stage);
  EXPECT_EQ(after("direct", Collective::gather,
                  [](Plans& p) { p[0].steps[1].sources.push_back(own(Place::input)); }),
            Flaw::wrong_stage);
}

TEST(BrokenPlans, AMessageWiderThanDeclared) {
  EXPECT_EQ(after("bruck", Collective::all_gather,
                  [](Plans& p) {
                    for (Plan& plan : p) plan.widest = 1;
                  }),
            Flaw::too_wide);
}

TEST(BrokenPlans, StepsThatNameNothingReal) {
  EXPECT_EQ(after_one_shot([](Plans& p) { p[1].steps[0].peers[0] = 1; }), Flaw::malformed);
  EXPECT_EQ(after_one_shot([](Plans& p) { p[1].steps[0].peers[0] = 4; }), Flaw::malformed);
  EXPECT_EQ(after_one_shot([](Plans& p) { p[1].steps[0].range.first = 1; }), Flaw::malformed);
  EXPECT_EQ(after_one_shot([](Plans& p) { p[1].steps[1].place = Place::input; }), Flaw::malformed);
  EXPECT_EQ(after_one_shot([](Plans& p) { p[1].chunks = 2; }), Flaw::malformed);
  EXPECT_EQ(after("ring", Collective::reduce, [](Plans& p) { p[2].steps[0].place = Place::output; }),
            Flaw::malformed);
}

// This also shows that no plan has a step that it could do without.
TEST(BrokenPlans, AnyStepDroppedFromAnyPlan) {
  EXPECT_TRUE(rc::check([] {
    const auto pick = [](std::size_t count) {
      return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<std::size_t>(0, count));
    };
    const int size = 1 + static_cast<int>(pick(12));
    const World world{all_collectives[pick(8)], size, static_cast<int>(pick(size)), dealt_over(3, size)};
    Plans plans = plans_of(all_algorithms()[pick(all_algorithms().size())], world);
    std::vector<Step>& steps = plans[pick(size)].steps;
    steps.erase(steps.begin() + static_cast<std::ptrdiff_t>(pick(steps.size())));
    RC_ASSERT(flaw_of(world, plans).has_value());
  }));
}

}  // namespace
}  // namespace lockstep::verifier
