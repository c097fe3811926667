// Sockets over IPv4 and IPv6, and local ones. All are non-blocking and close on exec.
#pragma once

#include <netinet/in.h>

#include "lib/os/descriptor.hpp"

namespace lockstep {

/// An IP address and a port. Trivially copyable.
class Endpoint {
 public:
  /// A numeric address or a host name. Refuses one that does not resolve.
  static Endpoint resolve(const std::string& host, std::uint16_t port);
  /// "host:port" or "[address]:port".
  static Endpoint parse(const std::string& text);
  static Endpoint of_socket(int fd);
  /// `address` is of the family AF_INET or AF_INET6.
  static Endpoint of(const sockaddr& address);

  [[nodiscard]] std::string text() const;
  /// The address alone, as a number without brackets.
  [[nodiscard]] std::string host() const;
  [[nodiscard]] std::uint16_t port() const { return ntohs(storage_.sin6_port); }
  [[nodiscard]] Endpoint with_port(std::uint16_t port) const;
  /// The address's 4 or 16 bytes, the most significant first.
  [[nodiscard]] std::span<const unsigned char> bytes() const;
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  [[nodiscard]] socklen_t length() const {
    return storage_.sin6_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
  }

 private:
  sockaddr_in6 storage_{};
};

/// Each refuses an address that it cannot have. A listener on "::" takes IPv4 as well.
Descriptor listen_on(const Endpoint& endpoint);
Descriptor bind_datagram(const Endpoint& endpoint);

/// Empty when nobody is waiting.
Descriptor accept_connection(int listener);
/// Empty on failure, with the reason in errno; ETIMEDOUT if the deadline passed.
Descriptor connect_to(const Endpoint& endpoint, const Deadline& deadline);

// Local streams join one user's processes on one host. Their names are abstract, so they leave no file.
/// Refuses a name that is taken.
Descriptor listen_locally(const std::string& name);
/// Empty on failure, with the reason in errno; EACCES if another user listens there.
Descriptor connect_locally(const std::string& name);
/// True only for a local connection whose other end belongs to another user.
bool is_another_users(int connection);

/// Each moves every byte or returns false, with the reason in errno; ECONNRESET at the stream's end.
bool send_fully(int fd, const void* data, std::size_t bytes, const Deadline& deadline);
bool receive_fully(int fd, void* data, std::size_t bytes, const Deadline& deadline);

}  // namespace lockstep
