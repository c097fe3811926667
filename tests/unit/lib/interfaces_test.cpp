#include "lib/os/interfaces.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <lockstep/error.hpp>

namespace lockstep {
namespace {

std::string chosen_on_a_node(const std::string& choice) {
  try {
    return choose_address(choice, {{"eth0", Endpoint::resolve("192.168.1.7", 0)},
                                   {"ib3", Endpoint::resolve("10.2.0.7", 0)},
                                   {"eth0", Endpoint::resolve("fd00:1::7", 0)}});
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(ChooseAddress, TakesAnAddressAnInterfaceOrASubnet) {
  EXPECT_EQ(chosen_on_a_node("10.2.0.7"), "10.2.0.7");
  EXPECT_EQ(chosen_on_a_node("[fd00:1::7]"), "fd00:1::7");
  EXPECT_EQ(chosen_on_a_node("127.0.0.2"), "127.0.0.2");
  EXPECT_EQ(chosen_on_a_node("eth0"), "192.168.1.7");
  EXPECT_EQ(chosen_on_a_node("ib*"), "10.2.0.7");
  EXPECT_EQ(chosen_on_a_node("10.0.0.0/8"), "10.2.0.7");
  EXPECT_EQ(chosen_on_a_node("fd00:1::/64"), "fd00:1::7");
  EXPECT_EQ(chosen_on_a_node("bond0, 172.16.0.0/12, ib3, eth0"), "10.2.0.7");
}

TEST(ChooseAddress, RefusesWithWhatThereIs) {
  for (const char* choice : {"bond*", "10.3.0.0/16", "10.2.0.8", "0.0.0.0", "::", ","}) {
    EXPECT_EQ(chosen_on_a_node(choice), fmt::format("no address of this host fits '{}'; it has {}", choice,
                                                    "eth0 192.168.1.7, ib3 10.2.0.7, eth0 fd00:1::7"));
  }
  for (const char* choice : {"10.0.0.0/33", "10.0.0.0/", "eth0/8", "fd00::/129", "10.0.0.0/-1"}) {
    EXPECT_NE(chosen_on_a_node(choice).find("is not a subnet"), std::string::npos) << choice;
  }
}

TEST(ChooseAddress, ASubnetFitsWhenItsBitsAgree) {
  EXPECT_TRUE(rc::check([] {
    const int bits = *rc::gen::inRange(9, 33);
    const int flipped = *rc::gen::inRange(8, 32);
    const std::uint32_t base = 0x0a020007U ^ (0x80000000U >> flipped);
    const auto subnet = fmt::format("10.{}.{}.{}/{}", base >> 16 & 255, base >> 8 & 255, base & 255, bits);
    RC_ASSERT((chosen_on_a_node(subnet) == "10.2.0.7") == (flipped >= bits));
  }));
}

TEST(Interfaces, LoopbackIsFoundByNameAndByRoute) {
  EXPECT_EQ(choose_address("lo"), "127.0.0.1");
  EXPECT_EQ(address_towards(Endpoint::parse("127.0.0.1:9")), "127.0.0.1");
}

}  // namespace
}  // namespace lockstep
