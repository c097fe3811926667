#include "launch/messages/connection.hpp"

#include "launch/messages/protocol.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

constexpr std::size_t most_per_exchange = std::size_t{1} << 20;

}  // namespace

std::string version_name() {
  return fmt::format("Lockstep {} (protocol {})", LOCKSTEP_VERSION, protocol_number);
}

std::string describe_version_mismatch(std::string_view theirs) {
  return fmt::format("it runs {}, and this is {}; every host needs the same version", printable(theirs),
                     version_name());
}

AgentConnection::AgentConnection(Descriptor socket, std::string token, Side side, Seconds silence_limit)
    : channel_(std::move(socket),
               side == Side::agent ? SecureChannel::Side::caller : SecureChannel::Side::listener,
               std::move(token), version_name(), 2 * longest_reply),
      silence_limit_(silence_limit) {}

void AgentConnection::send(std::string_view message) {
  channel_.send(message);
  next_heartbeat_ = Deadline(4 * heartbeat);
}

std::vector<std::string> AgentConnection::exchange() {
  if (is_authenticated() && backlog() == 0 && next_heartbeat_.passed()) send({});
  flush();
  std::vector<std::string> messages;
  const std::uint64_t read_before = channel_.bytes_read();
  while (channel_.bytes_read() - read_before < most_per_exchange) {
    std::optional<std::string> message = channel_.receive();
    if (!message) break;
    if (!message->empty()) messages.push_back(std::move(*message));
  }
  // A peer without the token gets no more time by sending slowly.
  if (is_authenticated() && channel_.bytes_read() > read_before) heard_ = RunningClock::now();
  if (RunningClock::now() - heard_ > silence_limit_)
    channel_.close(fmt::format("it was silent for {:g} s", silence_limit_.count()));
  return messages;
}

std::string AgentConnection::other_version() const {
  const std::string& theirs = channel_.their_version();
  // Protocols 1 and 2 began with "lkagent" and their number.
  if (theirs.starts_with("lkagent")) return fmt::format("Lockstep 0.1.0 (protocol {})", theirs.back());
  return channel_.fault() == SecureChannel::Fault::other_version ? theirs : "";
}

std::string AgentConnection::trouble() const {
  return has_other_version() ? describe_version_mismatch(other_version()) : channel_.trouble();
}

}  // namespace lockstep::launch
