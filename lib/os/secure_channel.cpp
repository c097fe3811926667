#include "lib/os/secure_channel.hpp"

#include <sodium.h>
#include <sys/socket.h>

#include <cstring>

#include "lib/fail.hpp"
#include "lib/token.hpp"

namespace lockstep {
namespace {

using FrameLength = std::uint32_t;
using StreamState = crypto_secretstream_xchacha20poly1305_state;

constexpr std::string_view greeting_start = "Lockstep";
constexpr std::size_t longest_version = 64;
constexpr std::size_t stream_header_bytes = crypto_secretstream_xchacha20poly1305_HEADERBYTES;
constexpr std::size_t frame_tag_bytes = crypto_secretstream_xchacha20poly1305_ABYTES;
/// A length is believed only once its frame is whole, so the buffer grows with what really arrives.
constexpr std::size_t most_per_read = std::size_t{64} << 10;

template <std::size_t bytes>
StreamState* state_in(std::array<unsigned char, bytes>& room) {
  static_assert(sizeof(StreamState) <= bytes && alignof(StreamState) == 1);
  return reinterpret_cast<StreamState*>(room.data());
}

unsigned char* bytes_at(std::string& text, std::size_t offset = 0) {
  return reinterpret_cast<unsigned char*>(text.data() + offset);
}

bool is_passing_error() { return errno == EAGAIN || errno == EINTR || errno == ENOBUFS || errno == ENOMEM; }

}  // namespace

SecureChannel::SecureChannel(Descriptor socket, Side side, std::string token, std::string version,
                             std::size_t longest_message)
    : socket_(std::move(socket)),
      side_(side),
      token_(std::move(token)),
      version_(std::move(version)),
      longest_message_(longest_message),
      greeting_(version_ + '\n' + random_token()) {
  // A caller may have dialled some other service, and says nothing until it knows.
  if (side_ == Side::listener) output_ = greeting_;
  flush();
}

pollfd SecureChannel::descriptor() const {
  return {socket_.get(), static_cast<short>(backlog() > 0 ? POLLIN | POLLOUT : POLLIN), 0};
}

void SecureChannel::send(std::string_view message) {
  if (!socket_) return;
  const auto length = static_cast<FrameLength>(message.size());
  const std::size_t start = output_.size();
  output_.resize(start + sizeof length + length + frame_tag_bytes);
  std::memcpy(&output_[start], &length, sizeof length);
  crypto_secretstream_xchacha20poly1305_push(state_in(sending_), bytes_at(output_, start + sizeof length),
                                             nullptr, reinterpret_cast<const unsigned char*>(message.data()),
                                             length, bytes_at(output_, start), sizeof length,
                                             crypto_secretstream_xchacha20poly1305_TAG_MESSAGE);
}

void SecureChannel::flush() {
  if (backlog() == 0) return;
  const ssize_t sent = ::send(socket_.get(), output_.data() + written_, backlog(), MSG_NOSIGNAL);
  if (sent < 0 && is_passing_error()) return;
  // A connection that broke shows in receive(), after all that came before the break.
  written_ = sent < 0 ? output_.size() : written_ + static_cast<std::size_t>(sent);
  if (written_ >= backlog()) output_.erase(0, std::exchange(written_, 0));
}

std::optional<std::string> SecureChannel::receive() {
  if (socket_ && stage_ == Stage::greeting) take_greeting();
  if (socket_ && stage_ == Stage::proof) take_proof();
  std::optional<std::string> message = socket_ && is_authenticated() ? take_frame(0) : std::nullopt;
  if (!message && !ending_.empty()) break_off(Fault::closed, ending_);
  return message;
}

bool SecureChannel::fill(std::size_t bytes) {
  while (input_.size() < bytes && ending_.empty()) {
    const std::size_t held = input_.size();
    // With the next frame's length, which spares a stream of small messages half of its system calls.
    input_.resize(held + std::min(bytes - held + sizeof(FrameLength), most_per_read));
    const ssize_t got = recv(socket_.get(), &input_[held], input_.size() - held, 0);
    input_.resize(held + static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
    bytes_read_ += input_.size() - held;
    if (got < 0 && is_passing_error()) break;
    if (got <= 0) ending_ = got == 0 || errno == ECONNRESET ? "it closed the connection" : errno_text(errno);
  }
  return input_.size() >= bytes;
}

void SecureChannel::take_greeting() {
  fill(greeting_.size());
  if (input_.size() < greeting_start.size()) return;
  const bool is_lockstep = input_.starts_with(greeting_start);
  if (is_lockstep && input_.find('\n') == std::string::npos) fill(longest_version + 1);
  const std::string version = input_.substr(0, input_.find('\n'));
  if (!is_lockstep || version.size() > longest_version) {
    their_version_ = input_.substr(0, greeting_start.size());
    return break_off(Fault::not_lockstep, "it is no Lockstep");
  }
  const bool is_whole = version == version_ ? input_.size() >= greeting_.size() : version != input_;
  if (!is_whole) return;
  // Also to another version, so that both ends can name the difference.
  if (side_ == Side::caller) output_ = greeting_;
  if (version != version_) {
    their_version_ = version;
    flush();
    return break_off(Fault::other_version, "it runs another version of Lockstep");
  }
  their_greeting_ = input_.substr(0, greeting_.size());
  input_.erase(0, greeting_.size());
  stage_ = Stage::proof;
  if (side_ == Side::caller) start_stream(key_of(side_));
}

void SecureChannel::take_proof() {
  if (!fill(stream_header_bytes + sizeof(FrameLength) + frame_tag_bytes)) return;
  const Key theirs = key_of(side_ == Side::caller ? Side::listener : Side::caller);
  crypto_secretstream_xchacha20poly1305_init_pull(state_in(receiving_), bytes_at(input_), theirs.data());
  const bool is_proved = take_frame(stream_header_bytes).has_value();
  if (side_ == Side::listener) {
    // A caller that is wrong learns so, but gets nothing against which to try guesses at the token.
    Key own = key_of(side_);
    if (!is_proved) randombytes_buf(own.data(), own.size());
    start_stream(own);
  }
  if (!is_proved) return break_off(Fault::other_token, "it has another token");
  stage_ = Stage::messages;
}

std::optional<std::string> SecureChannel::take_frame(std::size_t start) {
  const auto reject = [this](const char* trouble) {
    if (is_authenticated()) break_off(Fault::bad_frame, trouble);
    return std::nullopt;
  };
  FrameLength length = 0;
  if (!fill(start + sizeof length)) return std::nullopt;
  std::memcpy(&length, &input_[start], sizeof length);
  if (length > (is_authenticated() ? longest_message_ : 0)) return reject("it sent a frame that is too long");
  const std::size_t end = start + sizeof length + length + frame_tag_bytes;
  if (!fill(end)) return std::nullopt;
  std::string message(length, '\0');
  if (crypto_secretstream_xchacha20poly1305_pull(
          state_in(receiving_), bytes_at(message), nullptr, nullptr, bytes_at(input_, start + sizeof length),
          length + frame_tag_bytes, bytes_at(input_, start), sizeof length) != 0) {
    return reject("what it sent was changed on the way");
  }
  input_.erase(0, end);
  return message;
}

SecureChannel::Key SecureChannel::key_of(Side sender) const {
  static_assert(sizeof(Key) == crypto_secretstream_xchacha20poly1305_KEYBYTES);
  // Both greetings have one length, so no two sets of these parts run together into the same text.
  std::string parts =
      sender == Side::caller ? "channel key of the caller\n" : "channel key of the listener\n";
  parts += side_ == Side::caller ? greeting_ + their_greeting_ : their_greeting_ + greeting_;
  parts += token_;
  Key key{};
  crypto_generichash(key.data(), key.size(), bytes_at(parts), parts.size(), nullptr, 0);
  return key;
}

void SecureChannel::start_stream(const Key& key) {
  const std::size_t start = output_.size();
  output_.resize(start + stream_header_bytes);
  crypto_secretstream_xchacha20poly1305_init_push(state_in(sending_), bytes_at(output_, start), key.data());
  send("");
  flush();
}

void SecureChannel::break_off(Fault fault, std::string trouble) {
  if (fault_ != Fault::none) return;
  fault_ = fault;
  trouble_ = std::move(trouble);
  socket_ = {};
  output_.clear();
  written_ = 0;
}

}  // namespace lockstep
