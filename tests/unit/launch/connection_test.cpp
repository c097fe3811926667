#include "launch/messages/connection.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <fstream>

#include <lockstep/error.hpp>

#include "launch/messages/file_transfer.hpp"
#include "launch/messages/protocol.hpp"

namespace lockstep::launch {
namespace {

/// A channel, and the other end of its socket.
struct Tap {
  Tap(const std::string& token, Channel::Side side, Seconds patience = Deadline::longest) {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data());
    channel.emplace(Descriptor(ends[0]), token, side, patience);
    wire = Descriptor(ends[1]);
  }

  std::string sent() {
    channel->exchange();
    std::string bytes(std::size_t{1} << 16, '\0');
    bytes.resize(std::max<ssize_t>(read(wire.get(), bytes.data(), bytes.size()), 0));
    return bytes;
  }
  std::vector<Message> take(std::string_view bytes) {
    send(wire.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return channel->exchange();
  }

  std::optional<Channel> channel;
  Descriptor wire;
};

struct Tapped {
  explicit Tapped(const std::string& agents_token = "secret") : agent(agents_token, Channel::Side::agent) {
    for (int round = 0; round < 2; ++round) {
      const std::string down = launcher.sent();
      const std::string up = agent.sent();
      EXPECT_EQ((down + up).find("secret"), std::string::npos);
      agent.take(down);
      launcher.take(up);
    }
  }
  std::string frame(std::string_view body) {
    agent.channel->send(Record("line"), body);
    return agent.sent();
  }

  Tap launcher{"secret", Channel::Side::launcher};
  Tap agent;
};

RC_GTEST_PROP(Channel, CarriesAnyBytesHoweverTheyAreCut, (const std::vector<std::vector<char>>& bodies)) {
  Tapped pair;
  std::string stream;
  for (const auto& body : bodies) stream += pair.frame({body.data(), body.size()});
  std::vector<std::vector<char>> received;
  for (std::size_t at = 0, step = 0; at < stream.size(); at += step) {
    step = *rc::gen::inRange<std::size_t>(1, 200);
    for (const Message& message : pair.launcher.take(stream.substr(at, step)))
      received.emplace_back(message.body.begin(), message.body.end());
  }
  RC_ASSERT(received == bodies);
}

RC_GTEST_PROP(Channel, DeliversNoFrameWithAChangedBit, ()) {
  Tapped pair;
  std::string frame = pair.frame("weights");
  char& victim = frame[*rc::gen::inRange<std::size_t>(0, frame.size())];
  victim = static_cast<char>(victim ^ (1 << *rc::gen::inRange(0, 8)));
  RC_ASSERT(pair.launcher.take(frame).empty());
}

TEST(Channel, DeliversAFrameOnceAndOnlyWhereItWasSent) {
  Tapped pair;
  const std::string frame = pair.frame("once");
  EXPECT_TRUE(Tapped().launcher.take(frame).empty());
  EXPECT_TRUE(pair.agent.take(frame).empty());
  EXPECT_EQ(pair.launcher.take(frame).size(), 1U);
  EXPECT_TRUE(pair.launcher.take(frame).empty());
  EXPECT_NE(pair.launcher.channel->trouble(), "");
}

TEST(Channel, BothSidesLearnOfAnotherToken) {
  const Tapped pair("other");
  for (const Tap* side : {&pair.launcher, &pair.agent}) {
    EXPECT_FALSE(side->channel->is_proven());
    EXPECT_EQ(side->channel->trouble(), "it has another token");
  }
}

TEST(Channel, DropsWhatIsNoAgentOrSaysNothing) {
  Tap listening("secret", Channel::Side::launcher);
  listening.take("GET / HTTP/1.1\r\n");
  EXPECT_NE(listening.channel->trouble().find("no Lockstep"), std::string::npos);
  Tap impatient("secret", Channel::Side::launcher, Seconds(-1));
  impatient.take("");
  EXPECT_NE(impatient.channel->trouble().find("silent"), std::string::npos);
}

TEST(Orders, KeepWordsThatAreEmptyOrNotText) {
  const Orders sent{.command = {"a", "", "\xff\n"}, .variables = {{"A", ""}}, .defaults = {{"B", "\xfe"}}};
  const Orders received = Orders::from(sent.message());
  EXPECT_EQ(received.command, sent.command);
  EXPECT_EQ(received.variables, sent.variables);
  EXPECT_EQ(received.defaults, sent.defaults);
}

/// Two spools only because each is a temporary folder.
struct Mirror {
  ~Mirror() {
    spool.discard();
    results.discard();
  }
  bool relay() {
    std::vector<Message> messages;
    const bool is_all = spool.collect(messages, 1);
    for (const Message& message : messages) gather(results.files(), message, 0);
    return is_all;
  }

  Spool spool;
  Spool results;
};

RC_GTEST_PROP(Spool, MirrorsFilesAndShowsNoneInPart, ()) {
  Mirror mirror;
  const std::filesystem::path source = mirror.spool.files();
  const std::filesystem::path target = mirror.results.files();
  std::filesystem::create_directory(source / "sub");
  constexpr std::size_t size = 300'000;
  for (char version = 'a', last = static_cast<char>('a' + *rc::gen::inRange(0, 12)); version < last;
       ++version) {
    const int action = *rc::gen::resize(100, rc::gen::inRange(0, 6));
    if (action == 0) std::ofstream(source / "sub/history.jsonl", std::ios::app) << version << '\n';
    if (action == 1) std::filesystem::remove(source / "weights");
    if (action == 2) {
      std::ofstream(source / "weights.partial") << std::string(size, version);
      std::filesystem::rename(source / "weights.partial", source / "weights");
    }
    if (action > 2) mirror.relay();
    if (const auto held = read_small_file(target / "weights"))
      RC_ASSERT(*held == std::string(size, held->at(0)));
  }
  while (!mirror.relay()) {
  }
  for (const char* name : {"sub/history.jsonl", "weights"})
    RC_ASSERT((read_small_file(source / name) == read_small_file(target / name)));
}

TEST(Spool, WritesNothingOutsideTheFolder) {
  const Mirror mirror;
  const std::string beside = mirror.results.folder() / "beside";
  for (const std::string& name :
       {beside, std::string("../beside"), std::string("a/../../beside"), std::string("./results.jsonl")}) {
    const Message piece{Record("file").set("name", name).set("offset", 0).set("last", true), "x"};
    EXPECT_THROW(gather(mirror.results.files(), piece, 0), Error) << name;
  }
  EXPECT_TRUE(mirror.results.is_empty());
}

}  // namespace
}  // namespace lockstep::launch
