// The connection between a launcher and one of its agents.
//
// Each side first sends a greeting and a nonce. Every frame after that ends in a proof, under the job's
// token, of both nonces, its direction, its number and its bytes, so none can be forged, changed or played
// back.
#pragma once

#include "lib/os/descriptor.hpp"
#include "lib/results/record.hpp"
#include "lib/token.hpp"

namespace lockstep::launch {

struct Message {
  Record head;
  /// Bytes that need not be text.
  std::string body;
};

/// Never blocks.
class Channel {
 public:
  enum class Side : std::uint8_t { launcher, agent };
  /// exchange() should be called at least this often, and then keeps the other side from hearing nothing.
  static constexpr Seconds beat{0.25};

  /// It breaks once the other side has been silent for `patience`.
  Channel(Descriptor socket, std::string token, Side side, Seconds patience);

  /// Only once it is proven.
  void send(const Record& head, std::string_view body = {});
  /// Sends and receives what it can.
  std::vector<Message> exchange();
  /// Only sends.
  void flush();
  void set_patience(Seconds patience) { patience_ = patience; }

  [[nodiscard]] pollfd interest() const;
  /// Whether the other side has shown that it knows the token.
  [[nodiscard]] bool is_proven() const { return received_ > 0; }
  /// Why it broke; empty while it works.
  [[nodiscard]] const std::string& trouble() const { return trouble_; }
  /// The bytes that are still to be sent.
  [[nodiscard]] std::size_t backlog() const { return output_.size() - written_; }

 private:
  void queue(std::string_view head, std::string_view body);
  /// Returns why nothing more will come, if so.
  std::string fill();
  void take_greeting();
  void take_frames(std::vector<Message>& messages);
  void break_off(std::string trouble);

  Descriptor socket_;
  std::string token_;
  Side side_;
  Seconds patience_;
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
  Deadline next_beat_{beat};
  std::string trouble_;
};

}  // namespace lockstep::launch
