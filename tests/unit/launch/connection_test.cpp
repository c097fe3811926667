#include "launch/messages/connection.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launch/messages/protocol.hpp"

namespace lockstep::launch {
namespace {

/// An empty message would be a heartbeat.
const std::string prefix = "line ";

/// A connection, and the other end of its socket.
struct Tap {
  Tap(const std::string& token, AgentConnection::Side side, Seconds silence_limit = Deadline::longest) {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data());
    connection.emplace(Descriptor(ends[0]), token, side, silence_limit);
    wire = Descriptor(ends[1]);
  }

  std::string sent() {
    connection->exchange();
    std::string bytes(std::size_t{1} << 16, '\0');
    bytes.resize(std::max<ssize_t>(read(wire.get(), bytes.data(), bytes.size()), 0));
    return bytes;
  }
  std::vector<std::string> take(std::string_view bytes) {
    send(wire.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return connection->exchange();
  }

  std::optional<AgentConnection> connection;
  Descriptor wire;
};

struct Tapped {
  explicit Tapped(const std::string& agents_token = "secret")
      : agent(agents_token, AgentConnection::Side::agent) {
    for (int round = 0; round < 3; ++round) {
      const std::string down = launcher.sent();
      const std::string up = agent.sent();
      EXPECT_EQ((down + up).find("secret"), std::string::npos);
      agent.take(down);
      launcher.take(up);
      agents_handshake += up;
    }
  }
  std::string frame(std::string_view body) {
    agent.connection->send(prefix + std::string(body));
    return agent.sent();
  }

  Tap launcher{"secret", AgentConnection::Side::launcher};
  Tap agent;
  std::string agents_handshake;
};

RC_GTEST_PROP(AgentConnection, CarriesAnyBytesHoweverTheyAreCut,
              (const std::vector<std::vector<char>>& bodies)) {
  Tapped pair;
  std::string stream;
  for (const auto& body : bodies) stream += pair.frame({body.data(), body.size()});
  std::vector<std::vector<char>> received;
  for (std::size_t at = 0, step = 0; at < stream.size(); at += step) {
    step = *rc::gen::inRange<std::size_t>(1, 200);
    for (const std::string& message : pair.launcher.take(stream.substr(at, step)))
      received.emplace_back(message.begin() + std::ssize(prefix), message.end());
  }
  RC_ASSERT(received == bodies);
}

RC_GTEST_PROP(AgentConnection, DeliversNoFrameWithAChangedBit, ()) {
  Tapped pair;
  std::string frame = pair.frame("weights");
  char& victim = frame[*rc::gen::inRange<std::size_t>(0, frame.size())];
  victim = static_cast<char>(victim ^ (1 << *rc::gen::inRange(0, 8)));
  RC_ASSERT(pair.launcher.take(frame).empty());
}

TEST(AgentConnection, DeliversAFrameOnceAndOnlyWhereItWasSent) {
  Tapped pair;
  const std::string frame = pair.frame("once");
  EXPECT_TRUE(Tapped().launcher.take(frame).empty());
  EXPECT_TRUE(pair.agent.take(frame).empty());
  EXPECT_EQ(pair.launcher.take(frame).size(), 1U);
  EXPECT_TRUE(pair.launcher.take(frame).empty());
  EXPECT_NE(pair.launcher.connection->trouble(), "");
}

RC_GTEST_PROP(AgentConnection, ShowsNothingOfAMessage, (const std::string& body)) {
  Tapped pair;
  const std::string message = "a password, " + body;
  const std::string frame = pair.frame(message);
  RC_ASSERT(frame.find("password") == std::string::npos);
  RC_ASSERT(pair.frame(message) != frame);
}

RC_GTEST_PROP(AgentConnection, DeliversFramesOnlyUpToOneThatIsOutOfPlace, ()) {
  constexpr int count = 4;
  Tapped pair;
  std::vector<std::string> frames(count);
  for (int number = 0; number < count; ++number) frames[number] = pair.frame(std::to_string(number));
  std::string stream;
  std::vector<std::string> expected;
  bool is_in_order = true;
  for (const int number :
       *rc::gen::container<std::vector<int>>(count, rc::gen::resize(100, rc::gen::inRange(0, count)))) {
    stream += frames[number];
    is_in_order = is_in_order && number == std::ssize(expected);
    if (is_in_order) expected.push_back(prefix + std::to_string(number));
  }
  RC_ASSERT(pair.launcher.take(stream) == expected);
  RC_ASSERT(pair.launcher.connection->trouble().empty() == is_in_order);
}

RC_GTEST_PROP(AgentConnection, AdmitsNoAgentWhoseHandshakeHasAChangedBit, ()) {
  Tap launcher("secret", AgentConnection::Side::launcher);
  Tap agent("secret", AgentConnection::Side::agent);
  agent.take(launcher.sent());
  std::string handshake = agent.sent();
  char& victim = handshake[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, handshake.size()))];
  victim = static_cast<char>(victim ^ (1 << *rc::gen::inRange(0, 8)));
  launcher.take(handshake);
  RC_ASSERT(!launcher.connection->is_authenticated());
}

TEST(AgentConnection, AdmitsNobodyWhoRepeatsARecordedHandshake) {
  Tap later("secret", AgentConnection::Side::launcher);
  later.take(Tapped().agents_handshake);
  EXPECT_EQ(later.connection->trouble(), "it has another token");
}

TEST(AgentConnection, SaysNothingToAnotherService) {
  Tap agent("secret", AgentConnection::Side::agent);
  EXPECT_EQ(agent.sent(), "");
  agent.take("SSH-2.0-OpenSSH\r\n");
  EXPECT_EQ(agent.sent(), "");
  EXPECT_EQ(agent.connection->trouble(), "it is no Lockstep");
}

TEST(AgentConnection, BothSidesLearnOfAnotherToken) {
  const Tapped pair("other");
  for (const Tap* side : {&pair.launcher, &pair.agent}) {
    EXPECT_FALSE(side->connection->is_authenticated());
    EXPECT_EQ(side->connection->trouble(), "it has another token");
  }
}

TEST(AgentConnection, DropsWhatIsNoAgentOrSaysNothing) {
  Tap listening("secret", AgentConnection::Side::launcher);
  listening.take("GET / HTTP/1.1\r\n");
  EXPECT_NE(listening.connection->trouble().find("no Lockstep"), std::string::npos);
  Tap impatient("secret", AgentConnection::Side::launcher, Seconds(-1));
  impatient.take("");
  EXPECT_NE(impatient.connection->trouble().find("silent"), std::string::npos);
}

TEST(AgentConnection, RefusesAnotherVersionAndNamesBoth) {
  const std::string nonce(32, '7');
  for (const auto& [greeting, theirs] :
       {std::pair("lkagent1", "Lockstep 0.1.0 (protocol 1)"),
        std::pair("Lockstep 9.9.9 (protocol 3)\n", "Lockstep 9.9.9 (protocol 3)"),
        std::pair("Lockstep 0.1.0 (protocol 999)\n", "Lockstep 0.1.0 (protocol 999)")}) {
    Tap listening("secret", AgentConnection::Side::launcher);
    for (const char byte : greeting + nonce) EXPECT_TRUE(listening.take({&byte, 1}).empty());
    EXPECT_TRUE(listening.connection->has_other_version());
    EXPECT_NE(listening.connection->trouble().find(theirs), std::string::npos)
        << listening.connection->trouble();
    EXPECT_NE(listening.connection->trouble().find(version_name()), std::string::npos);
  }
}

}  // namespace
}  // namespace lockstep::launch
