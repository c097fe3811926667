// The server's side of one connection. Nothing in it blocks.
#pragma once

#include <lockstep/store.hpp>

#include "collectives/stores/log.hpp"
#include "collectives/stores/protocol.hpp"

namespace lockstep::store_protocol {

class Session {
 public:
  /// The table must outlive it.
  Session(Descriptor socket, Store& table, std::string token);

  [[nodiscard]] pollfd descriptor() const;
  /// When it needs attention even if its socket is silent.
  [[nodiscard]] Seconds wait_limit() const { return deadline_.left(); }
  [[nodiscard]] bool admitted() const { return channel_.is_authenticated(); }
  [[nodiscard]] bool closed() const { return channel_.fault() != SecureChannel::Fault::none; }

  /// For when the socket is ready: reads what has come, and acts on it once it is whole.
  void receive();
  /// Answers a wait that has ended, sends what it can, and drops an unadmitted client whose time is up.
  void advance();

 private:
  void serve(const std::string& request);
  void reply(const std::optional<std::string>& value);
  void reply_with(const LogEntries& entries);

  SecureChannel channel_;
  Store* table_;
  /// For a new client's proof, or for the awaited key.
  Deadline deadline_;
  std::optional<std::string> awaited_;
  /// Set if that key is in a log: its name, and the first entry to send.
  std::optional<std::pair<std::string, std::size_t>> awaited_log_;
};

}  // namespace lockstep::store_protocol
