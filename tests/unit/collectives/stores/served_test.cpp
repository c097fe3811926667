// A served store among clients without its token, and its clients when it is late, silent or gone.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <thread>

#include <lockstep/store.hpp>

#include "collectives/stores/protocol.hpp"
#include "lib/os/socket.hpp"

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

  Descriptor member() {
    Descriptor socket = unadmitted();
    Challenge challenge{};
    EXPECT_TRUE(receive_fully(socket.get(), &challenge, sizeof challenge, wait_limit_));
    send(socket, bytes_of(Answer{client_proof("token", challenge.nonce), 7}));
    Proof proof{};
    EXPECT_TRUE(receive_fully(socket.get(), &proof, sizeof proof, wait_limit_));
    EXPECT_EQ(proof, server_proof("token", 7));
    return socket;
  }

  void send(const Descriptor& socket, std::string_view bytes) {
    send_fully(socket.get(), bytes.data(), bytes.size(), wait_limit_);
  }

  bool is_dropped(const Descriptor& socket) {
    char byte = 0;
    while (receive_fully(socket.get(), &byte, 1, wait_limit_)) {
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

TEST_F(Served, IgnoresARequestThatFollowsAWrongProof) {
  const Descriptor socket = unadmitted();
  send(socket, std::string(bytes_of(Answer{})).append(bytes_of(RequestHeader{Verb::set, 1, 0, 1, 0})) + "kv");
  EXPECT_TRUE(is_dropped(socket));
  EXPECT_EQ(server_->wait("k", 0s), std::nullopt);
}

TEST_F(Served, IdleConnectionsHoldUpNobody) {
  const Descriptor halfway = member();
  send(halfway, bytes_of(RequestHeader{Verb::set, 100, 0, 100, 0}));
  std::vector<Descriptor> idle(300);
  for (Descriptor& socket : idle) socket = unadmitted();
  EXPECT_TRUE(still_serves());
  EXPECT_TRUE(is_dropped(idle.front()));
}

TEST_F(Served, AClientThatReadsNothingHoldsUpNobody) {
  server_->set("k", std::string(longest_string, 'x'));
  const Descriptor socket = member();
  for (int i = 0; i < 64; ++i)
    send(socket, std::string(bytes_of(RequestHeader{Verb::wait, 1, 0, 0, 0})) + "k");
  EXPECT_TRUE(still_serves());
}

TEST_F(Served, DropsARequestThatIsTooLongOrUnknown) {
  constexpr std::uint32_t too_long = longest_string + 1;
  for (const RequestHeader& header :
       {RequestHeader{Verb::set, too_long, 0, 0, 0}, RequestHeader{Verb::set, 0, ~0U, 0, 0},
        RequestHeader{Verb::set, 0, 0, too_long, 0}, RequestHeader{Verb{9}, 0, 0, 0, 0}}) {
    const Descriptor socket = member();
    send(socket, bytes_of(header));
    EXPECT_TRUE(is_dropped(socket));
  }
}

TEST_F(Served, SurvivesAnyBytes) {
  EXPECT_TRUE(rc::check([&](const std::string& bytes, bool admitted) {
    send(admitted ? member() : unadmitted(), bytes);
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

TEST(StoreClient, TimesOutOnASilentListener) {
  const Descriptor listener = listen_on(Endpoint::parse("127.0.0.1:0"));
  const std::string address = Endpoint::of_socket(listener.get()).text();
  EXPECT_EQ(error_of([&] { Store::connect(address, "token", 30ms); }), ErrorCode::timeout);
}

}  // namespace
}  // namespace lockstep
