#include "collectives/elastic/entry.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>

#include <lockstep/error.hpp>

namespace lockstep::elastic {
namespace {

TEST(Entries, AnEventReadsBack) {
  EXPECT_TRUE(rc::check([](std::uint8_t kind, WorkerId worker, std::int64_t generation, std::int64_t limit) {
    const std::vector<Event> one{
        {static_cast<Event::Kind>(kind % 9), worker, generation, limit, {.max_resets = limit}, 3, worker}};
    RC_ASSERT(decode_entry(encode_entry(one)) == one);
    RC_ASSERT_THROWS(decode_entry(encode_entry(one) + " 1"));
  }));
}

TEST(Entries, ManyReadBackInSomeOrder) {
  EXPECT_TRUE(rc::check([](const std::map<std::uint8_t, bool>& is_ahead) {
    std::vector<Event> events;
    events.reserve(is_ahead.size());
    for (const auto& [worker, ahead] : is_ahead)
      events.push_back({Event::Kind::fail, worker, 2, ahead ? 8 : 7});
    RC_ASSERT(std::ranges::is_permutation(decode_entry(encode_entry(events)), events));
  }));
}

TEST(Entries, AThousandAlikeTakeTheRoomOfOne) {
  std::vector<Event> events;
  for (WorkerId worker = 1000; worker < 2000; ++worker) events.push_back({Event::Kind::pause, worker, 2, 7});
  EXPECT_EQ(encode_entry(events).size(), encode_entry({events[0]}).size());
}

TEST(Entries, AnUnknownKindAndAnEndlessRunAreRefused) {
  const std::string fields = " 2 7 1 1 0 -1 60000 0 -1 ";
  EXPECT_EQ(decode_entry(std::string("2").append(fields).append("0 9")).size(), 10U);
  EXPECT_THROW(decode_entry(std::string("9").append(fields).append("0 9")), Error);
  EXPECT_THROW(decode_entry(std::string("2").append(fields).append("0 9223372036854775807")), Error);
}

}  // namespace
}  // namespace lockstep::elastic
