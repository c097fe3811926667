// Messages over a socket that only holders of a job's token can read or write. A launcher, its agents and the
// store all talk through it.
//
//   listener -> caller   its greeting: a line that names its version, and a nonce
//   caller -> listener   its own greeting, and the start of its stream
//   listener -> caller   the start of its stream
//
// Each direction is a secretstream of libsodium, so a message that is changed, dropped, moved or sent again
// is noticed. Its key comes from the token, the direction and both greetings, so it fits no other connection.
// A stream starts with its header and an empty frame, which proves the token. A frame is a message's length,
// which anyone can read, and then the encrypted message.
#pragma once

#include <array>
#include <cstdint>

#include "lib/os/descriptor.hpp"

namespace lockstep {

/// Nothing in it blocks. Its owner polls descriptor(), and then calls flush() and receive().
class SecureChannel {
 public:
  enum class Side : std::uint8_t { caller, listener };
  enum class Fault : std::uint8_t { none, closed, not_lockstep, other_version, other_token, bad_frame };

  /// `version` starts with "Lockstep", and must be the same at both ends.
  SecureChannel(Descriptor socket, Side side, std::string token, std::string version,
                std::size_t longest_message);

  /// Queues a message. Only once it is authenticated; after a fault it does nothing.
  void send(std::string_view message);
  /// Sends what it can of the queue.
  void flush();
  /// The next message, if all of it has come. It also moves the handshake on. It never reads a whole message
  /// ahead, so a socket that poll() finds quiet has none.
  std::optional<std::string> receive();
  /// Hangs up, with that as its trouble unless it has one.
  void close(std::string trouble) { break_off(Fault::closed, std::move(trouble)); }

  [[nodiscard]] pollfd descriptor() const;
  /// Whether the other side has shown that it knows the token.
  [[nodiscard]] bool is_authenticated() const { return stage_ == Stage::messages; }
  [[nodiscard]] Fault fault() const { return fault_; }
  /// The fault in words, such as "it has another token"; empty while it works.
  [[nodiscard]] const std::string& trouble() const { return trouble_; }
  /// How the other side began, after `not_lockstep` or `other_version`.
  [[nodiscard]] const std::string& their_version() const { return their_version_; }
  /// The bytes that are still to be sent, and those that have been read so far.
  [[nodiscard]] std::size_t backlog() const { return output_.size() - written_; }
  [[nodiscard]] std::uint64_t bytes_read() const { return bytes_read_; }

 private:
  /// What it expects of the other side next.
  enum class Stage : std::uint8_t { greeting, proof, messages };
  /// Room for libsodium's state of one stream.
  using Stream = std::array<unsigned char, 64>;
  using Key = std::array<unsigned char, 32>;

  /// Reads until `input_` has that many bytes, and says whether it has.
  bool fill(std::size_t bytes);
  void take_greeting();
  void take_proof();
  /// The frame that begins `start` bytes into `input_`.
  std::optional<std::string> take_frame(std::size_t start);
  [[nodiscard]] Key key_of(Side sender) const;
  void start_stream(const Key& key);
  void break_off(Fault fault, std::string trouble);

  Descriptor socket_;
  Side side_;
  std::string token_;
  std::string version_;
  std::size_t longest_message_;
  std::string greeting_;
  std::string their_greeting_;
  std::string their_version_;
  Stage stage_ = Stage::greeting;
  Stream sending_{};
  Stream receiving_{};
  std::string output_;
  std::size_t written_ = 0;
  std::string input_;
  std::uint64_t bytes_read_ = 0;
  /// Why nothing more will come. It is a fault only once all that came before it has been used.
  std::string ending_;
  Fault fault_ = Fault::none;
  std::string trouble_;
};

}  // namespace lockstep
