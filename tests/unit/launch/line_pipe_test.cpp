#include "launch/process/line_pipe.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace lockstep::launch {
namespace {

using Lines = std::vector<std::pair<std::string, bool>>;

Lines split_lines(const std::vector<std::string>& blocks, std::size_t longest) {
  Lines lines;
  LineSplitter splitter(longest, [&](std::string_view line, bool whole) { lines.emplace_back(line, whole); });
  for (const std::string& block : blocks) splitter.feed(block);
  splitter.finish();
  return lines;
}

TEST(LineSplitter, CutsOnlyLinesThatAreTooLong) {
  EXPECT_EQ(split_lines({"abc\n\nabcd\nx"}, 3),
            (Lines{{"abc", true}, {"", true}, {"abc", false}, {"d", true}, {"x", false}}));
}

TEST(LineSplitter, LosesNothingHoweverTheBytesArrive) {
  EXPECT_TRUE(rc::check([] {
    const auto block = rc::gen::container<std::string>(rc::gen::element('a', 'b', '\0', '\r', '\n'));
    const auto blocks = *rc::gen::container<std::vector<std::string>>(block);
    const auto longest = *rc::gen::inRange<std::size_t>(1, 12);
    std::string given;
    for (const std::string& bytes : blocks) given += bytes;

    const Lines lines = split_lines(blocks, longest);
    std::string rebuilt;
    for (const auto& [line, whole] : lines) {
      RC_ASSERT(line.size() <= longest && line.find('\n') == std::string::npos);
      rebuilt += line + (whole ? "\n" : "");
    }
    RC_ASSERT(rebuilt == given);
    RC_ASSERT(lines == split_lines({given}, longest));
  }));
}

}  // namespace
}  // namespace lockstep::launch
