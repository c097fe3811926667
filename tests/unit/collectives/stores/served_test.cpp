// A served store among clients without its token, and its clients when it is late, silent or gone.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <thread>

#include <lockstep/store.hpp>

#include "collectives/stores/protocol.hpp"
#include "lib/os/socket.hpp"
#include "lib/token.hpp"

namespace lockstep {
namespace {

using namespace std::chrono_literals;
using namespace store_protocol;

std::optional<ErrorCode> error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code();
  }
  return std::nullopt;
}

class Served : public testing::Test {
 protected:
  Descriptor unadmitted() { return connect_to(Endpoint::parse(address_), wait_limit_); }

  SecureChannel member() {
    SecureChannel channel = open_channel(unadmitted(), SecureChannel::Side::caller, "token");
    while (!channel.is_authenticated() && channel.trouble().empty() &&
           wait_until_ready(channel.descriptor().fd, POLLIN, wait_limit_)) {
      channel.receive();
    }
    EXPECT_TRUE(channel.is_authenticated()) << channel.trouble();
    return channel;
  }

  /// As they are, also beside a channel.
  void send(int socket, std::string_view bytes) {
    send_fully(socket, bytes.data(), bytes.size(), wait_limit_);
  }

  void request(SecureChannel& channel, std::string_view message) {
    channel.send(message);
    while (channel.backlog() > 0 && wait_until_ready(channel.descriptor().fd, POLLOUT, wait_limit_))
      channel.flush();
  }

  bool is_dropped(int socket) {
    char byte = 0;
    while (receive_fully(socket, &byte, 1, wait_limit_)) {
    }
    return errno != ETIMEDOUT;
  }

  bool still_serves() {
    const std::string value = random_token();
    Store::connect(address_, "token")->set("probe", value);
    return server_->wait("probe", 0s) == value;
  }

  std::shared_ptr<Store> server_ = Store::serve("127.0.0.1:0", "token");
  std::string address_ = server_->address();
  Deadline wait_limit_{60s};
};

TEST_F(Served, RefusesAWrongOrEmptyToken) {
  EXPECT_EQ(error_of([&] { Store::connect(address_, "other"); }), ErrorCode::invalid_argument);
  EXPECT_EQ(error_of([&] { Store::serve("127.0.0.1:0", ""); }), ErrorCode::invalid_argument);
  EXPECT_TRUE(still_serves());
}

const std::string set_k = std::string(bytes_of(RequestHeader{Verb::set, 1, 0, 1, 0})) + "kv";

TEST_F(Served, IgnoresARequestThatFollowsAWrongProof) {
  const Descriptor socket = unadmitted();
  send(socket.get(), fmt::format("{}\n{}{}{}", version, random_token(), std::string(45, '\0'), set_k));
  EXPECT_TRUE(is_dropped(socket.get()));
  EXPECT_EQ(server_->wait("k", 0s), std::nullopt);
}

TEST_F(Served, IgnoresARequestThatIsSlippedIntoAMembersConnection) {
  for (const bool is_framed : {false, true}) {
    const SecureChannel channel = member();
    const std::string length(is_framed ? bytes_of(checked_length(set_k)) : "");
    send(channel.descriptor().fd, length + set_k + std::string(17, '\0'));
    EXPECT_TRUE(is_dropped(channel.descriptor().fd));
    EXPECT_EQ(server_->wait("k", 0s), std::nullopt);
  }
}

TEST_F(Served, IdleConnectionsHoldUpNobody) {
  const SecureChannel halfway = member();
  send(halfway.descriptor().fd, bytes_of(std::uint32_t{100}));
  std::vector<Descriptor> idle(300);
  for (Descriptor& socket : idle) socket = unadmitted();
  EXPECT_TRUE(still_serves());
  EXPECT_TRUE(is_dropped(idle.front().get()));
}

TEST_F(Served, AClientThatReadsNothingHoldsUpNobody) {
  server_->set("k", std::string(longest_string, 'x'));
  SecureChannel channel = member();
  for (int i = 0; i < 64; ++i)
    request(channel, std::string(bytes_of(RequestHeader{Verb::wait, 1, 0, 0, 0})) + "k");
  EXPECT_TRUE(still_serves());
}

TEST_F(Served, DropsARequestThatIsTooLongCutShortOrUnknown) {
  constexpr std::uint32_t too_long = longest_string + 1;
  for (const auto& [header, bytes] : {std::pair(RequestHeader{Verb::set, too_long, 0, 0, 0}, too_long),
                                      std::pair(RequestHeader{Verb::set, 0, 0, too_long, 0}, too_long),
                                      std::pair(RequestHeader{Verb::set, 1, ~0U, 0, 0}, 0U),
                                      std::pair(RequestHeader{Verb::set, 2, 0, 2, 0}, 3U),
                                      std::pair(RequestHeader{Verb{9}, 0, 0, 0, 0}, 0U)}) {
    SecureChannel channel = member();
    request(channel, std::string(bytes_of(header)) + std::string(bytes, 'x'));
    EXPECT_TRUE(is_dropped(channel.descriptor().fd));
  }
}

TEST_F(Served, SurvivesAnyBytes) {
  EXPECT_TRUE(rc::check([&](const std::string& bytes) {
    send(unadmitted().get(), bytes);
    send(member().descriptor().fd, bytes);
    SecureChannel channel = member();
    request(channel, bytes);
    RC_ASSERT(still_serves());
  }));
}

TEST_F(Served, ItsLossIsPeerLost) {
  const auto client = Store::connect(address_, "token");
  const std::jthread ender([&] { server_.reset(); });
  EXPECT_EQ(error_of([&] { client->wait("never", 60s); }), ErrorCode::peer_lost);
  EXPECT_EQ(error_of([&] { client->set("key", "value"); }), ErrorCode::peer_lost);
}

TEST_F(Served, AClientWaitsForItToAppear) {
  server_.reset();
  const std::jthread starter([&] {
    std::this_thread::sleep_for(20ms);
    server_ = Store::serve(address_, "token");
  });
  EXPECT_EQ(Store::connect(address_, "token")->compare_and_swap("key", "", "value"), "value");
}

TEST(StoreClient, RefusesAStoreThatDoesNotEncrypt) {
  const Descriptor listener = listen_on(Endpoint::parse("127.0.0.1:0"));
  const std::jthread first_release([&] {
    const Deadline deadline(60s);
    wait_until_ready(listener.get(), POLLIN, deadline);
    send_fully(accept_connection(listener.get()).get(), "lkstore1 a nonce", 16, deadline);
  });
  const std::string address = Endpoint::of_socket(listener.get()).text();
  EXPECT_EQ(error_of([&] { Store::connect(address, "token"); }), ErrorCode::invalid_argument);
}

TEST(StoreClient, TimesOutOnASilentListener) {
  const Descriptor listener = listen_on(Endpoint::parse("127.0.0.1:0"));
  const std::string address = Endpoint::of_socket(listener.get()).text();
  EXPECT_EQ(error_of([&] { Store::connect(address, "token", 30ms); }), ErrorCode::timeout);
}

}  // namespace
}  // namespace lockstep
