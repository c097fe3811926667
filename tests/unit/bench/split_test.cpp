#include "bench/perf/split.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <array>

#include <lockstep/error.hpp>

namespace lockstep::bench {
namespace {

TEST(Split, TakesEverySpellingOfNcclTests) {
  EXPECT_TRUE(rc::check([] {
    const int value = *rc::gen::inRange(1, 5000);
    const int process = *rc::gen::inRange(0, 8192);
    const int rule = *rc::gen::inRange(0, 4);
    const std::array<std::array<std::string, 3>, 4> names{
        {{"AND", "and", "&"}, {"OR", "Or", "|"}, {"MOD", "mod", "%"}, {"DIV", "div", "/"}}};
    const std::string number =
        *rc::gen::element(fmt::format("{}", value), fmt::format("{:#x}", value), fmt::format("{:#X}", value),
                          fmt::format("{:#b}", value), fmt::format("{:#o}", value));
    const std::string text = *rc::gen::elementOf(names.at(rule)) + *rc::gen::element("", " ") + number;
    const std::array groups{process & value, process | value, process % value, process / value};
    RC_ASSERT(Split::parse(text).group_of(process) == groups.at(rule));
    const std::string mask = fmt::format("{}{:x}", *rc::gen::element("", "0x"), value);
    RC_ASSERT(Split::parse_mask(mask).group_of(process) == groups[0]);
  }));
}

TEST(Split, RefusesTheRestOrGivesAGroup) {
  for (const char* text : {"7", "AND", "AND 0x", "XOR 1", "MOD 0", "/0", "AND -1", "OR 1 2", "&0x100000000"})
    EXPECT_THROW(Split::parse(text), Error) << text;
  EXPECT_THROW(Split::parse_mask("seven"), Error);
  EXPECT_EQ(Split::parse("0x0").group_of(5), 0);
  EXPECT_TRUE(rc::check([] {
    const std::string text =
        *rc::gen::element("", "|", "%", "OR 0xf") +
        *rc::gen::resize(8, rc::gen::container<std::string>(rc::gen::elementOf(std::string("0189fxb -"))));
    try {
      RC_ASSERT(Split::parse(text).group_of(*rc::gen::inRange(0, 8192)) >= 0);
    } catch (const Error& error) {
      RC_ASSERT(error.code() == ErrorCode::invalid_argument);
    }
  }));
}

}  // namespace
}  // namespace lockstep::bench
