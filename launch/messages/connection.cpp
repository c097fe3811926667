#include "launch/messages/connection.hpp"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "launch/messages/protocol.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

constexpr std::size_t longest_greeting = 64;
constexpr std::size_t most_per_exchange = std::size_t{1} << 20;

using FrameLength = std::uint32_t;

}  // namespace

std::string version_name() {
  return fmt::format("Lockstep {} (protocol {})", LOCKSTEP_VERSION, protocol_number);
}

std::string describe_version_mismatch(std::string_view theirs) {
  return fmt::format("it runs {}, and this is {}; every host needs the same version", printable(theirs),
                     version_name());
}

AgentConnection::AgentConnection(Descriptor socket, std::string token, Side side, Seconds silence_limit)
    : socket_(std::move(socket)),
      token_(std::move(token)),
      side_(side),
      silence_limit_(silence_limit),
      output_(version_name() + '\n' + nonce_) {
  flush();
}

pollfd AgentConnection::descriptor() const {
  return {socket_.get(), static_cast<short>(backlog() > 0 ? POLLIN | POLLOUT : POLLIN), 0};
}

void AgentConnection::send(std::string_view message) {
  if (!socket_) return;
  const std::size_t start = output_.size();
  const auto length = static_cast<FrameLength>(message.size());
  output_.append(reinterpret_cast<const char*>(&length), sizeof length).append(message);
  const Proof proof = prove(sending_key_, sent_++, output_.data() + start, output_.size() - start);
  output_.append(proof.begin(), proof.end());
  next_heartbeat_ = Deadline(4 * heartbeat);
}

std::vector<std::string> AgentConnection::exchange() {
  std::vector<std::string> messages;
  if (!socket_) return messages;
  const std::string ending = fill();
  if (receiving_key_.empty()) take_greeting();
  if (is_authenticated() && backlog() == 0 && next_heartbeat_.passed()) send({});
  // Before judging, so that a side with another token learns that too.
  flush();
  if (!receiving_key_.empty()) take_frames(messages);
  if (!ending.empty()) break_off(ending);
  if (RunningClock::now() - heard_ > silence_limit_)
    break_off(fmt::format("it was silent for {:g} s", silence_limit_.count()));
  return messages;
}

// A connection that broke shows in fill(), after all that came before the break.
void AgentConnection::flush() {
  if (!socket_ || backlog() == 0) return;
  written_ += std::max<ssize_t>(::send(socket_.get(), output_.data() + written_, backlog(), MSG_NOSIGNAL), 0);
  if (written_ >= backlog()) output_.erase(0, std::exchange(written_, 0));
}

std::string AgentConnection::fill() {
  std::array<char, std::size_t{64} << 10> block;
  for (std::size_t taken = 0; taken < most_per_exchange;) {
    const ssize_t got = recv(socket_.get(), block.data(), block.size(), 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (got <= 0) return got == 0 || errno == ECONNRESET ? "it closed the connection" : errno_text(errno);
    input_.append(block.data(), static_cast<std::size_t>(got));
    taken += static_cast<std::size_t>(got);
    // A peer without the token gets no more time by sending slowly.
    if (is_authenticated()) heard_ = RunningClock::now();
  }
  return {};
}

void AgentConnection::take_greeting() {
  constexpr std::string_view start = "Lockstep";
  if (input_.size() < start.size()) return;
  // Protocols 1 and 2 began with "lkagent" and their number.
  if (input_.starts_with("lkagent")) input_ = fmt::format("Lockstep 0.1.0 (protocol {})\n", input_[7]);
  const std::string version = input_.substr(0, input_.find('\n'));
  if (!version.starts_with(start) || version.size() > longest_greeting) return break_off("it is no Lockstep");
  if (version.size() == input_.size()) return;
  has_other_version_ = version != version_name();
  if (has_other_version_) return break_off(describe_version_mismatch(version));
  if (input_.size() < version.size() + 1 + nonce_.size()) return;
  const std::string theirs = input_.substr(version.size() + 1, nonce_.size());
  input_.erase(0, version.size() + 1 + nonce_.size());
  const bool is_launcher = side_ == Side::launcher;
  const std::string session = token_ + (is_launcher ? nonce_ + theirs : theirs + nonce_);
  sending_key_ = session + (is_launcher ? "down" : "up");
  receiving_key_ = session + (is_launcher ? "up" : "down");
  send({});
}

void AgentConnection::take_frames(std::vector<std::string>& messages) {
  std::string_view rest = input_;
  for (FrameLength length = 0; rest.size() >= sizeof length;) {
    std::memcpy(&length, rest.data(), sizeof length);
    if (length > (is_authenticated() ? 2 * longest_reply : 0))
      return break_off("it sent a frame that is too long");
    const std::size_t covered = sizeof length + length;
    Proof proof{};
    if (rest.size() < covered + proof.size()) break;
    std::memcpy(proof.data(), rest.data() + covered, proof.size());
    if (!same_proof(proof, prove(receiving_key_, received_, rest.data(), covered)))
      return break_off(is_authenticated() ? "what it sent was changed on the way" : "it has another token");
    ++received_;
    if (length > 0) messages.emplace_back(rest.substr(sizeof length, length));
    rest.remove_prefix(covered + proof.size());
  }
  input_.erase(0, input_.size() - rest.size());
}

void AgentConnection::break_off(std::string trouble) {
  if (trouble_.empty()) trouble_ = std::move(trouble);
  socket_ = {};
  output_.clear();
  written_ = 0;
}

}  // namespace lockstep::launch
