#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include <lockstep/error.hpp>

namespace lockstep {

/// Where ranks meet: a small key-value table that all of them reach, and that strangers do not.
/// Communicators share ownership of it and may call it from any thread. Derive from it to use a
/// service of your own. Keys and values are bytes; the built-in stores take up to 1 MiB of each.
class LOCKSTEP_API Store {
 public:
  using Duration = std::chrono::duration<double>;

  /// For ranks that are threads of one process.
  static std::shared_ptr<Store> in_memory();
  /// Serves a store at "host:port" from a thread of this process, for as long as the result lives.
  /// Port 0 picks a free one. Only clients that prove the token are admitted.
  static std::shared_ptr<Store> serve(const std::string& address, const std::string& token);
  /// Connects to a served store. The timeout bounds the wait for it to appear, and for each reply.
  static std::shared_ptr<Store> connect(const std::string& address, const std::string& token,
                                        Duration timeout = std::chrono::seconds(60));

  virtual ~Store() = default;

  virtual void set(const std::string& key, const std::string& value) = 0;
  /// The key's value as soon as it has one; nothing if the timeout passes first.
  virtual std::optional<std::string> wait(const std::string& key, Duration timeout) = 0;
  /// Sets the key if it holds `expected`, where a key that was never set holds "". Returns what it
  /// holds afterwards.
  virtual std::string compare_and_swap(const std::string& key, const std::string& expected,
                                       const std::string& desired) = 0;
  /// What to give connect(); empty for a store that is not served.
  [[nodiscard]] virtual std::string address() const { return {}; }
};

}  // namespace lockstep
