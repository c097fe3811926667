// The connection between a launcher and one of its agents.
//
// Each side first sends its version_name() on a line, and a nonce. Every frame after that ends in a proof,
// under the job's token, of both nonces, its direction, its number and its bytes, so none can be forged,
// changed or played back.
#pragma once

#include <string>
#include <vector>

#include "lib/os/descriptor.hpp"
#include "lib/token.hpp"

namespace lockstep::launch {

/// "Lockstep 0.1.0 (protocol 3)". Processes on two hosts compare this before they decode anything.
std::string version_name();
/// Why we refuse a peer whose version_name() is another.
std::string describe_version_mismatch(std::string_view theirs);

/// Carries encoded messages in authenticated frames, and notices when the other side falls silent. Never
/// blocks.
class AgentConnection {
 public:
  enum class Side : std::uint8_t { launcher, agent };
  /// exchange() should be called at least this often, and then keeps the other side from hearing nothing.
  static constexpr Seconds heartbeat{0.25};

  /// It breaks once the other side has been silent for `silence_limit`.
  AgentConnection(Descriptor socket, std::string token, Side side, Seconds silence_limit);

  /// Only once it is authenticated. An empty message is a heartbeat, and is not delivered.
  void send(std::string_view message);
  /// Sends and receives what it can.
  std::vector<std::string> exchange();
  /// Only sends.
  void flush();
  void set_silence_limit(Seconds silence_limit) { silence_limit_ = silence_limit; }

  [[nodiscard]] pollfd descriptor() const;
  /// Whether the other side has shown that it knows the token.
  [[nodiscard]] bool is_authenticated() const { return received_ > 0; }
  /// Why it broke; empty while it works.
  [[nodiscard]] const std::string& trouble() const { return trouble_; }
  [[nodiscard]] bool has_other_version() const { return has_other_version_; }
  /// The bytes that are still to be sent.
  [[nodiscard]] std::size_t backlog() const { return output_.size() - written_; }

 private:
  /// Returns why nothing more will come, if so.
  std::string fill();
  void take_greeting();
  void take_frames(std::vector<std::string>& messages);
  void break_off(std::string trouble);

  Descriptor socket_;
  std::string token_;
  Side side_;
  Seconds silence_limit_;
  std::string nonce_ = random_token();
  /// Empty until the other side has greeted.
  std::string sending_key_;
  std::string receiving_key_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::string output_;
  std::size_t written_ = 0;
  std::string input_;
  RunningClock::time_point heard_ = RunningClock::now();
  Deadline next_heartbeat_{heartbeat};
  std::string trouble_;
  bool has_other_version_ = false;
};

}  // namespace lockstep::launch
