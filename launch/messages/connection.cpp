#include "launch/messages/connection.hpp"

#include <sys/socket.h>

#include <cstring>

#include "launch/worker.hpp"
#include "lib/fail.hpp"

namespace lockstep::launch {
namespace {

/// Raise the number with any change to what launchers and agents say.
constexpr std::string_view agent_greeting = "lkagent2";
constexpr std::size_t most_per_exchange = std::size_t{1} << 20;

/// A frame with neither is a beat.
struct FrameLengths {
  std::uint32_t head;
  std::uint32_t body;
};

}  // namespace

Channel::Channel(Descriptor socket, std::string token, Side side, Seconds patience)
    : socket_(std::move(socket)),
      token_(std::move(token)),
      side_(side),
      patience_(patience),
      output_(std::string(agent_greeting) + nonce_) {
  flush();
}

pollfd Channel::interest() const {
  return {socket_.get(), static_cast<short>(backlog() > 0 ? POLLIN | POLLOUT : POLLIN), 0};
}

void Channel::send(const Record& head, std::string_view body) { queue(head.json(), body); }

void Channel::queue(std::string_view head, std::string_view body) {
  if (!socket_) return;
  const std::size_t start = output_.size();
  const FrameLengths lengths{static_cast<std::uint32_t>(head.size()),
                             static_cast<std::uint32_t>(body.size())};
  output_.append(reinterpret_cast<const char*>(&lengths), sizeof lengths).append(head).append(body);
  const Proof proof = prove(sending_key_, sent_++, output_.data() + start, output_.size() - start);
  output_.append(proof.begin(), proof.end());
  next_beat_ = Deadline(4 * beat);
}

std::vector<Message> Channel::exchange() {
  std::vector<Message> messages;
  if (!socket_) return messages;
  const std::string ending = fill();
  if (receiving_key_.empty()) take_greeting();
  if (is_proven() && backlog() == 0 && next_beat_.passed()) queue({}, {});
  // Before judging, so that a side with another token learns that too.
  flush();
  if (!receiving_key_.empty()) take_frames(messages);
  if (!ending.empty()) break_off(ending);
  if (RunningClock::now() - heard_ > patience_)
    break_off(fmt::format("it was silent for {:g} s", patience_.count()));
  return messages;
}

// A connection that broke shows in fill(), after all that came before the break.
void Channel::flush() {
  if (!socket_ || backlog() == 0) return;
  written_ += std::max<ssize_t>(::send(socket_.get(), output_.data() + written_, backlog(), MSG_NOSIGNAL), 0);
  if (written_ >= backlog()) output_.erase(0, std::exchange(written_, 0));
}

std::string Channel::fill() {
  std::array<char, std::size_t{64} << 10> block;
  for (std::size_t taken = 0; taken < most_per_exchange;) {
    const ssize_t got = recv(socket_.get(), block.data(), block.size(), 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (got <= 0) return got == 0 || errno == ECONNRESET ? "it closed the connection" : errno_text(errno);
    input_.append(block.data(), static_cast<std::size_t>(got));
    taken += static_cast<std::size_t>(got);
    // A stranger gets no more time by dribbling.
    if (is_proven()) heard_ = RunningClock::now();
  }
  return {};
}

void Channel::take_greeting() {
  if (input_.size() < agent_greeting.size()) return;
  if (!input_.starts_with(agent_greeting)) return break_off("it is no Lockstep of a version that fits");
  if (input_.size() < agent_greeting.size() + nonce_.size()) return;
  const std::string theirs = input_.substr(agent_greeting.size(), nonce_.size());
  input_.erase(0, agent_greeting.size() + nonce_.size());
  const bool is_launcher = side_ == Side::launcher;
  const std::string session = token_ + (is_launcher ? nonce_ + theirs : theirs + nonce_);
  sending_key_ = session + (is_launcher ? "down" : "up");
  receiving_key_ = session + (is_launcher ? "up" : "down");
  queue({}, {});
}

void Channel::take_frames(std::vector<Message>& messages) {
  std::string_view rest = input_;
  for (FrameLengths lengths{}; rest.size() >= sizeof lengths;) {
    std::memcpy(&lengths, rest.data(), sizeof lengths);
    const std::size_t content = std::size_t{lengths.head} + lengths.body;
    if (content > (is_proven() ? 2 * longest_record : 0))
      return break_off("it sent a frame that is too long");
    const std::size_t covered = sizeof lengths + content;
    Proof proof{};
    if (rest.size() < covered + proof.size()) break;
    std::memcpy(proof.data(), rest.data() + covered, proof.size());
    if (!same_proof(proof, prove(receiving_key_, received_, rest.data(), covered)))
      return break_off(is_proven() ? "what it sent was changed on the way" : "it has another token");
    ++received_;
    if (content > 0) {
      messages.push_back({Record::parse(rest.substr(sizeof lengths, lengths.head)),
                          std::string(rest.substr(sizeof lengths + lengths.head, lengths.body))});
    }
    rest.remove_prefix(covered + proof.size());
  }
  input_.erase(0, input_.size() - rest.size());
}

void Channel::break_off(std::string trouble) {
  if (trouble_.empty()) trouble_ = std::move(trouble);
  socket_ = {};
  output_.clear();
  written_ = 0;
}

}  // namespace lockstep::launch
