// The connection between a launcher and one of its agents: a SecureChannel under the job's token, with
// heartbeats.
#pragma once

#include <string>
#include <vector>

#include "lib/os/secure_channel.hpp"

namespace lockstep::launch {

/// "Lockstep 0.1.0 (protocol 4)". Processes on two hosts compare this before they decode anything.
std::string version_name();
/// Why we refuse a peer whose version_name() is another.
std::string describe_version_mismatch(std::string_view theirs);

/// Carries encoded messages, and notices when the other side falls silent. Never blocks.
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
  void flush() { channel_.flush(); }
  void set_silence_limit(Seconds silence_limit) { silence_limit_ = silence_limit; }

  [[nodiscard]] pollfd descriptor() const { return channel_.descriptor(); }
  /// Whether the other side has shown that it knows the token.
  [[nodiscard]] bool is_authenticated() const { return channel_.is_authenticated(); }
  /// Why it broke; empty while it works.
  [[nodiscard]] std::string trouble() const;
  [[nodiscard]] bool has_other_version() const { return !other_version().empty(); }
  /// The bytes that are still to be sent.
  [[nodiscard]] std::size_t backlog() const { return channel_.backlog(); }

 private:
  /// The other side's version_name(), if it was refused for that.
  [[nodiscard]] std::string other_version() const;

  SecureChannel channel_;
  Seconds silence_limit_;
  RunningClock::time_point heard_ = RunningClock::now();
  Deadline next_heartbeat_{heartbeat};
};

}  // namespace lockstep::launch
