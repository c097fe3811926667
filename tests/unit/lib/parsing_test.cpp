#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>
#include <filesystem>

#include "lib/host_port.hpp"
#include "lib/names.hpp"
#include "lib/os/socket.hpp"
#include "lib/results/results_file.hpp"
#include "lib/text.hpp"

namespace lockstep {
namespace {

template <class Work>
std::string refusal_of(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.code() == ErrorCode::invalid_argument ? error.what() : "";
  }
  return "";
}

TEST(Names, ReadBackAndAcceptTheSpellingsOfNcclTests) {
  for (const Collective collective : all_collectives)
    EXPECT_EQ(parse_collective(name_of(collective)), collective);
  for (const DataType type : all_data_types) EXPECT_EQ(parse_data_type(name_of(type)), type);
  for (const Op op : all_ops) EXPECT_EQ(parse_op(name_of(op)), op);
  EXPECT_EQ(parse_data_type("half"), DataType::float16);
  EXPECT_EQ(parse_op("prod"), Op::product);
  EXPECT_NE(refusal_of([] { parse_data_type("float31"); }).find("float32"), std::string::npos);
}

TEST(Printable, SpellsOutWhatATerminalWouldObey) {
  EXPECT_EQ(printable("a\x1b[2J\r\x7f"), R"(a\x1b[2J\x0d\x7f)");
  EXPECT_EQ(printable("\xc2\x9b \x9b \xc0\x9b \xe2\x80"), R"(\xc2\x9b \x9b \xc0\x9b \xe2\x80)");
  EXPECT_EQ(printable(std::string{'\xe2', '\x80', '\xae'}), R"(\xe2\x80\xae)");
  EXPECT_EQ(printable("5 µs\t重み 🙂\n"), "5 µs\t重み 🙂\n");
  EXPECT_TRUE(rc::check([](const std::string& text) {
    const std::string shown = printable(text);
    RC_ASSERT(printable(shown) == shown);
    for (const unsigned char c : shown) RC_ASSERT(c >= ' ' || c == '\t' || c == '\n');
  }));
}

TEST(Sizes, CountInPowersOf1024) {
  EXPECT_TRUE(rc::check([](std::uint32_t number) {
    RC_ASSERT(parse_size(std::to_string(number)) == number);
    RC_ASSERT(parse_size(std::to_string(number) + "k") == std::uint64_t{number} << 10);
    RC_ASSERT(parse_size(std::to_string(number) + "MiB") == std::uint64_t{number} << 20);
  }));
  EXPECT_EQ(parse_size("1.5K"), 1536);
  EXPECT_EQ(format_size(1536), "1.5 KiB");
  for (const char* bad : {"", "K", "-1", "1X", "nan", "1e30G"})
    EXPECT_NE(refusal_of([&] { parse_size(bad); }), "") << bad;
}

TEST(HostPort, SplitsAtTheColonThatIsNoPartOfAnAddress) {
  EXPECT_TRUE(rc::check([](std::uint16_t port) {
    const std::string host =
        *rc::gen::element<std::string>("a", "10.0.0.1", "::1", "fd00::1:2", "[1-2]n[3,4]");
    const HostPort parts = split_host_port(join_host_port(host, port));
    RC_ASSERT(parts.host == host);
    RC_ASSERT(to_port(parts.port.value()).value() == port);
    RC_ASSERT(split_host_port(host).host == host);
    RC_ASSERT(!split_host_port(host).port.has_value());
  }));
  EXPECT_EQ(split_host_port("[::1]").host, "::1");
  EXPECT_FALSE(split_host_port("[::1]").port);
  EXPECT_FALSE(to_port("65536"));
}

TEST(Endpoints, ReadBackAndRefuseBadPorts) {
  EXPECT_TRUE(rc::check([](std::uint16_t port, bool six) {
    const std::string text = (six ? "[::1]:" : "127.0.0.1:") + std::to_string(port);
    RC_ASSERT(Endpoint::parse(text).text() == text);
  }));
  for (const char* bad : {"", "127.0.0.1", ":80", "127.0.0.1:65536", "127.0.0.1:x"}) {
    EXPECT_NE(refusal_of([&] { Endpoint::parse(bad); }), "") << bad;
  }
}

TEST(Records, AreOneLineWhateverTheyHold) {
  EXPECT_TRUE(rc::check([](const std::string& bytes, std::int64_t number) {
    const std::string line = Record("kind").set("text", bytes).set("number", number).json();
    RC_ASSERT(line.find('\n') == std::string::npos);
    RC_ASSERT(JsonObject::parse(line).integer("number") == number);
    RC_ASSERT(JsonObject::parse(line).json() == line);
  }));
  EXPECT_TRUE(std::isnan(JsonObject::parse(JsonObject().set("loss", HUGE_VAL).json()).number("loss")));
  EXPECT_NE(refusal_of([] { JsonObject::parse("[1]"); }), "");
  EXPECT_NE(refusal_of([] { return Record("step").integer("ranks"); }).find("ranks"), std::string::npos);
}

TEST(ResultsFile, NeverOverwritesARun) {
  std::string parent = testing::TempDir() + "lockstep-XXXXXX";
  ASSERT_NE(mkdtemp(parent.data()), nullptr);
  ResultsFile first = ResultsFile::in_new_folder(parent, "check");
  first.append(Record("end"));
  EXPECT_NE(ResultsFile::in_new_folder(parent, "check").folder(), first.folder());
  EXPECT_NE(refusal_of([&] { return ResultsFile(first.folder()); }).find("earlier run"), std::string::npos);
  EXPECT_EQ(read_small_file(first.folder() + "/results.jsonl"), "{\"kind\":\"end\"}\n");
  std::filesystem::remove_all(parent);
}

}  // namespace
}  // namespace lockstep
