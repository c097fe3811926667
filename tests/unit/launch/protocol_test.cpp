#include "launch/messages/protocol.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <lockstep/error.hpp>

#include "launch/messages/worker_command.hpp"

namespace lockstep::launch {
namespace {

/// Gives every field of a message a random value, and writes each down.
struct FieldWalker {
  template <class... Fields>
  void operator()(Fields&... fields) {
    (walk(fields), ...);
  }

  template <class T>
  void walk(T& value) {
    if constexpr (PlainStruct<T>) {
      with_fields(value, *this);
    } else {
      if (fills) value = *rc::gen::arbitrary<T>();
      seen.push_back(rc::toString(value));
    }
  }
  void walk(Seconds& value) {
    double count = value.count();
    walk(count);
    value = Seconds(count);
  }
  template <class T>
  void walk(std::optional<T>& value) {
    if (choose(value.has_value(), 2) == 0) return;
    walk(value ? *value : value.emplace());
  }
  template <PlainStruct T>
  void walk(std::vector<T>& values) {
    values.resize(choose(values.size(), 3));
    for (T& value : values) walk(value);
  }
  template <class T>
  void walk(std::map<int, T>& values) {
    for (int key = static_cast<int>(choose(values.size(), 3)); key > 0; --key) walk(values[key]);
  }
  template <class... Kinds>
  void walk(std::variant<Kinds...>& value) {
    const std::size_t index = choose(value.index(), sizeof...(Kinds));
    if (fills) value = std::vector<std::variant<Kinds...>>{Kinds()...}[index];
    std::visit([this](auto& kind) { this->walk(kind); }, value);
  }

  std::size_t choose(std::size_t present, std::size_t choices) {
    const std::size_t choice =
        fills ? *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, choices)) : present;
    seen.push_back(std::to_string(choice));
    return choice;
  }

  bool fills;
  std::vector<std::string> seen;
};

template <class Message>
void check_round_trip() {
  Message sent;
  FieldWalker writer{true};
  writer(sent);
  const std::string bytes = encode(sent);
  auto received = decode<Message>(bytes);
  FieldWalker reader{false};
  reader(received);
  RC_ASSERT(reader.seen == writer.seen);
  RC_ASSERT_THROWS_AS(decode<Message>(bytes.substr(0, *rc::gen::inRange<std::size_t>(0, bytes.size()))),
                      Error);
}

RC_GTEST_PROP(Protocol, EveryMessageComesBackWholeOrIsRefused, ()) {
  check_round_trip<LauncherMessage>();
  check_round_trip<AgentMessage>();
  check_round_trip<std::variant<AgentHello, ShimSetup, ProcessHello, ProcessRole, RshTask>>();
}

TEST(Protocol, KeepsWordsThatAreEmptyOrNotText) {
  const PoolSetup sent{
      .command = {"a", "", "\xff\n"}, .inherited = {{"B", "\xfe"}}, .variables = {{"A", ""}}};
  const PoolSetup received =
      std::get<OpenPool>(decode<LauncherMessage>(encode(LauncherMessage(OpenPool{sent})))).setup;
  EXPECT_EQ(received.command, sent.command);
  EXPECT_EQ(received.variables, sent.variables);
  EXPECT_EQ(received.inherited, sent.inherited);
}

TEST(Protocol, AnAgentIsStartedAsEveryVersionStartsIt) {
  const std::vector<std::string> command = worker_command(AgentTask());
  EXPECT_EQ(std::vector(command.begin() + 1, command.end()),
            (std::vector<std::string>{"worker", "agent", "{}"}));
}

}  // namespace
}  // namespace lockstep::launch
