// What travels through a launcher, and PMI-1 against a launcher that is played from a script.
#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <sys/socket.h>

#include <array>

#include <lockstep/error.hpp>

#include "collectives/communicator/meeting_place.hpp"
#include "collectives/communicator/pmi.hpp"

namespace lockstep::detail {
namespace {

using Addresses = std::vector<std::string>;

TEST(PmiLine, GivesItsFieldsInAnyOrderAndSpacing) {
  EXPECT_TRUE(rc::check([] {
    const auto word = rc::gen::nonEmpty(rc::gen::container<std::string>(rc::gen::inRange('>', '~')));
    const auto fields = *rc::gen::container<std::map<std::string, std::string>>(word, word);
    std::string line;
    for (const auto& [key, value] : fields) {
      const std::string field = key + "=" + value + std::string(*rc::gen::inRange(1, 4), ' ');
      line.insert(*rc::gen::arbitrary<bool>() ? 0 : line.size(), field);
    }
    RC_ASSERT(parse_pmi_line(line + "stray") == fields);
  }));
}

/// What rank 1 gets, or its error, from a launcher that has these answers and no more.
std::string result_of(const std::string& answers, bool hangs_up = false) {
  std::array<int, 2> ends{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const Descriptor rank(ends[0]);
  const Descriptor launcher(ends[1]);
  EXPECT_TRUE(write_fully(launcher.get(), answers));
  if (hangs_up) shutdown(launcher.get(), SHUT_WR);
  try {
    return broadcast_over_pmi(rank.get(), 1, "", Deadline(Seconds(0.05)));
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Pmi, EndsWithTheWordOrWithTheCause) {
  const std::string start = "cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=7.0\n";
  const std::string met = start + "cmd=barrier_out\n";
  EXPECT_EQ(result_of(met + "cmd=get_result rc=0 msg=success value=a,b\ncmd=finalize_ack\n"), "a,b");
  EXPECT_EQ(result_of(start), "PMI did not answer 'barrier_in' within 0.05 s");
  EXPECT_EQ(result_of(met + "cmd=get_result rc=1 value=secret\n"),
            "PMI answered 'get' with 'get_result' and rc=1");
  EXPECT_EQ(result_of(std::string(5000, 'x')), "PMI's answer to 'init' is longer than 4096 bytes");
  EXPECT_NE(result_of("", /*hangs_up=*/true).find("only the first program"), std::string::npos);
}

Addresses tried_from(const std::string& word, const Addresses& own) {
  std::vector<Interface> interfaces;
  for (const std::string& address : own) interfaces.push_back({"eth", Endpoint::resolve(address, 0)});
  return MeetingPlace::announced(word, interfaces).addresses;
}

TEST(Announcement, LeadsNoRankToAnAddressThatEveryHostHas) {
  const std::string word = "secret,7,172.17.0.1,10.0.0.1,fd00::1";
  EXPECT_EQ(tried_from(word, {"172.17.0.1", "10.0.0.2"}), (Addresses{"10.0.0.1:7", "[fd00::1]:7"}));
  EXPECT_EQ(tried_from(word, {"172.17.0.1", "10.0.0.1", "fd00::1"}), Addresses{"127.0.0.1:7"});
  EXPECT_EQ(tried_from("secret,7,10.0.0.1", {"10.0.0.1"}), Addresses{"10.0.0.1:7"});
}

TEST(Announcement, CarriesANewTokenEachTime) {
  const MeetingPlace first = MeetingPlace::anywhere("127.0.0.1");
  EXPECT_EQ(first.token.size(), 32U);
  EXPECT_NE(first.token, MeetingPlace::anywhere("127.0.0.1").token);
  const MeetingPlace heard = MeetingPlace::announced(first.announcement(Endpoint::parse("127.0.0.1:7")), {});
  EXPECT_EQ(heard.token, first.token);
  EXPECT_EQ(heard.addresses, Addresses{"127.0.0.1:7"});
}

TEST(Announcement, IsRefusedOrNamesOnlyNumericAddresses) {
  EXPECT_TRUE(rc::check([] {
    const auto piece = rc::gen::element<std::string>(",", ",", "7", "70000", "10.0.0.1", "::1", "node", "");
    std::string word = *rc::gen::element<std::string>("", "secret,7,");
    for (const std::string& next : *rc::gen::resize(5, rc::gen::container<Addresses>(piece))) word += next;
    try {
      const Addresses addresses = MeetingPlace::announced(word, {}).addresses;
      RC_ASSERT(!addresses.empty());
      for (const std::string& address : addresses) RC_ASSERT(address.find("node") == std::string::npos);
    } catch (const Error& error) {
      RC_ASSERT(error.code() == ErrorCode::invalid_argument);
    }
  }));
}

}  // namespace
}  // namespace lockstep::detail
