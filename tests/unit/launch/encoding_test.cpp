#include "launch/messages/encoding.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>

#include <lockstep/error.hpp>
#include <lockstep/options.hpp>

namespace lockstep::launch {
namespace {

struct Ping {
  bool operator==(const Ping&) const = default;
};

struct Part {
  std::string bytes;
  std::optional<std::int64_t> number;

  bool operator==(const Part&) const = default;
};

struct Whole {
  std::vector<Part> parts;
  std::map<std::string, bool> flags;
  std::optional<Part> last;

  bool operator==(const Whole&) const = default;
};

using Sample = std::variant<Ping, Part, Whole>;

Part any_part() {
  Part part{*rc::gen::arbitrary<std::string>()};
  if (*rc::gen::arbitrary<bool>()) part.number = *rc::gen::arbitrary<std::int64_t>();
  return part;
}

Sample any_sample() {
  const int kind = *rc::gen::element(0, 1, 2);
  if (kind == 0) return Ping{};
  if (kind == 1) return any_part();
  return Whole{{any_part(), any_part()}, *rc::gen::arbitrary<std::map<std::string, bool>>(), any_part()};
}

TEST(encoding, AnyMessageComesBackWholeOrIsRefused) {
  EXPECT_TRUE(rc::check([] {
    const Sample sent = any_sample();
    const std::string bytes = encode(sent);
    RC_ASSERT(decode<Sample>(bytes) == sent);
    RC_ASSERT(decode_text<Sample>(encode_text(sent), "it") == sent);
    RC_ASSERT_THROWS_AS(decode<Sample>(bytes.substr(0, *rc::gen::inRange<std::size_t>(0, bytes.size()))),
                        Error);
    RC_ASSERT_THROWS_AS(decode<Sample>(bytes + 'x'), Error);
  }));
}

TEST(encoding, AnUnknownKindIsRefused) {
  using Fewer = std::variant<Ping, Part>;
  EXPECT_THROW(decode<Fewer>(encode(Sample(Whole{}))), Error);
}

TEST(encoding, KeepsWhatJsonWouldLose) {
  struct Odd {
    double infinite;
    Options options;
    Record record;
  };
  const Odd sent{
      HUGE_VAL, {.timeout = std::chrono::milliseconds(1500), .plugin = "caf\xe9.so"}, Record("step")};
  const auto got = decode<Odd>(encode(sent));
  EXPECT_EQ(got.infinite, HUGE_VAL);
  EXPECT_EQ(got.options.timeout, sent.options.timeout);
  EXPECT_EQ(got.options.plugin, sent.options.plugin);
  EXPECT_EQ(got.record.kind(), "step");
}

}  // namespace
}  // namespace lockstep::launch
