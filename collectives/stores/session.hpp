// The server's side of one connection. Nothing in it blocks.
#pragma once

#include <lockstep/store.hpp>

#include "collectives/stores/log.hpp"
#include "collectives/stores/protocol.hpp"
#include "lib/os/descriptor.hpp"

namespace lockstep::store_protocol {

class Session {
 public:
  /// The table and the token must outlive it.
  Session(Descriptor socket, Store& table, std::string_view token);

  [[nodiscard]] pollfd descriptor() const;
  /// When it needs attention even if its socket is silent.
  [[nodiscard]] Seconds wait_limit() const { return deadline_.left(); }
  [[nodiscard]] bool admitted() const { return admitted_; }
  [[nodiscard]] bool closed() const { return !socket_; }

  /// For when the socket is ready: reads what has come, and acts on it once it is whole.
  void receive();
  /// Answers a wait that has ended, sends what it can, and drops an unadmitted client whose time is up.
  void advance();

 private:
  [[nodiscard]] std::size_t bytes_wanted() const;
  void check_answer();
  void serve_request();
  void reply(const std::optional<std::string>& value);
  void reply_with(const LogEntries& entries);
  void flush();

  Descriptor socket_;
  Store* table_;
  std::string_view token_;
  std::uint64_t nonce_ = random_nonce();
  bool admitted_ = false;
  /// For a new client's answer, or for the awaited key.
  Deadline deadline_;
  std::optional<std::string> awaited_;
  /// Set if that key is in a log: its name, and the first entry to send.
  std::optional<std::pair<std::string, std::size_t>> awaited_log_;
  std::string input_;
  std::string output_;
};

}  // namespace lockstep::store_protocol
