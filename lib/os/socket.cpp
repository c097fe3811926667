#include "lib/os/socket.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <memory>

#include "lib/fail.hpp"
#include "lib/host_port.hpp"

namespace lockstep {
namespace {

/// The address of a local socket with an abstract name.
struct LocalName {
  explicit LocalName(const std::string& name)
      : length(static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 +
                                      name.copy(storage.sun_path + 1, sizeof storage.sun_path - 1))) {}
  [[nodiscard]] const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&storage); }

  sockaddr_un storage{.sun_family = AF_UNIX};
  socklen_t length;
};

Descriptor open_socket(const sockaddr* address, int type) {
  Descriptor socket = Descriptor::closed_on_fork(
      [&] { return ::socket(address->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (!socket) fail_system("open a socket");
  return socket;
}

void switch_on(int fd, int level, int option) {
  const int on = 1;
  setsockopt(fd, level, option, &on, sizeof on);
}

void bind_or_refuse(int fd, const Endpoint& endpoint) {
  if (bind(fd, endpoint.address(), endpoint.length()) == 0) return;
  const int reason = errno;
  refuse("cannot listen on {}: {}", endpoint.text(), errno_text(reason));
}

/// After a call that moved nothing: whether to try again.
bool await(int fd, short events, const Deadline& deadline) {
  if (errno != EAGAIN && errno != EINTR) return false;
  if (wait_until_ready(fd, events, deadline)) return true;
  errno = ETIMEDOUT;
  return false;
}

}  // namespace

Endpoint Endpoint::resolve(const std::string& host, std::uint16_t port) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV;
  addrinfo* found = nullptr;
  const int status = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (status != 0) refuse("cannot resolve the address '{}': {}", host, gai_strerror(status));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  return of(*found->ai_addr);
}

Endpoint Endpoint::of(const sockaddr& address) {
  Endpoint endpoint;
  endpoint.storage_.sin6_family = address.sa_family;
  std::memcpy(&endpoint.storage_, &address, endpoint.length());
  return endpoint;
}

Endpoint Endpoint::parse(const std::string& text) {
  const HostPort given = split_host_port(text);
  const auto port = to_port(given.port.value_or(""));
  if (!port || given.host.empty())
    refuse("'{}' is not an address of the form host:port, with a port from 0 to 65535", text);
  return resolve(given.host, *port);
}

Endpoint Endpoint::of_socket(int fd) {
  Endpoint endpoint;
  socklen_t length = sizeof endpoint.storage_;
  if (getsockname(fd, reinterpret_cast<sockaddr*>(&endpoint.storage_), &length) != 0) {
    fail_system("read a socket's address");
  }
  return endpoint;
}

std::string Endpoint::text() const { return join_host_port(host(), port()); }

std::string Endpoint::host() const {
  std::array<char, NI_MAXHOST> number{};
  getnameinfo(address(), length(), number.data(), number.size(), nullptr, 0, NI_NUMERICHOST);
  return number.data();
}

Endpoint Endpoint::with_port(std::uint16_t port) const {
  // Both families keep the port in one place.
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  Endpoint other = *this;
  other.storage_.sin6_port = htons(port);
  return other;
}

std::span<const unsigned char> Endpoint::bytes() const {
  if (storage_.sin6_family == AF_INET6) return storage_.sin6_addr.s6_addr;
  return {reinterpret_cast<const unsigned char*>(&storage_) + offsetof(sockaddr_in, sin_addr),
          sizeof(in_addr)};
}

bool Endpoint::is_loopback() const {
  return storage_.sin6_family == AF_INET6 ? IN6_IS_ADDR_LOOPBACK(&storage_.sin6_addr)
                                          : bytes().front() == IN_LOOPBACKNET;
}

Descriptor listen_on(const Endpoint& endpoint) {
  Descriptor socket = open_socket(endpoint.address(), SOCK_STREAM);
  switch_on(socket.get(), SOL_SOCKET, SO_REUSEADDR);
  const int off = 0;
  setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  bind_or_refuse(socket.get(), endpoint);
  if (listen(socket.get(), SOMAXCONN) != 0) fail_system("listen on " + endpoint.text());
  return socket;
}

Descriptor bind_datagram(const Endpoint& endpoint) {
  Descriptor socket = open_socket(endpoint.address(), SOCK_DGRAM);
  bind_or_refuse(socket.get(), endpoint);
  return socket;
}

Descriptor accept_connection(int listener) {
  Descriptor socket = Descriptor::closed_on_fork(
      [&] { return accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
  if (!socket && (errno == EMFILE || errno == ENFILE)) fail_system("accept a connection");
  if (socket) switch_on(socket.get(), IPPROTO_TCP, TCP_NODELAY);
  return socket;
}

Descriptor connect_to(const Endpoint& endpoint, const Deadline& deadline) {
  Descriptor socket = open_socket(endpoint.address(), SOCK_STREAM);
  switch_on(socket.get(), IPPROTO_TCP, TCP_NODELAY);
  if (connect(socket.get(), endpoint.address(), endpoint.length()) == 0) return socket;
  if (errno != EINPROGRESS && errno != EINTR) return {};
  int reason = ETIMEDOUT;
  socklen_t length = sizeof reason;
  if (wait_until_ready(socket.get(), POLLOUT, deadline)) {
    getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &reason, &length);
  }
  if (reason == 0) return socket;
  errno = reason;
  return {};
}

Descriptor listen_locally(const std::string& name) {
  const LocalName place(name);
  Descriptor socket = open_socket(place.address(), SOCK_STREAM);
  if (bind(socket.get(), place.address(), place.length) != 0 || listen(socket.get(), SOMAXCONN) != 0) {
    const int reason = errno;
    refuse("cannot listen on @{}: {}", name, errno_text(reason));
  }
  return socket;
}

Descriptor connect_locally(const std::string& name) {
  const LocalName place(name);
  Descriptor socket = open_socket(place.address(), SOCK_STREAM);
  if (connect(socket.get(), place.address(), place.length) != 0) return {};
  if (!is_another_users(socket.get())) return socket;
  errno = EACCES;
  return {};
}

bool is_another_users(int connection) {
  int family = AF_UNIX;
  socklen_t length = sizeof family;
  getsockopt(connection, SOL_SOCKET, SO_DOMAIN, &family, &length);
  if (family != AF_UNIX) return false;
  ucred peer{};
  length = sizeof peer;
  return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0 || peer.uid != geteuid();
}

bool send_fully(int fd, const void* data, std::size_t bytes, const Deadline& deadline) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t sent = send(fd, static_cast<const char*>(data) + done, bytes - done, MSG_NOSIGNAL);
    if (sent < 0 && !await(fd, POLLOUT, deadline)) return false;
    if (sent > 0) done += static_cast<std::size_t>(sent);
  }
  return true;
}

bool receive_fully(int fd, void* data, std::size_t bytes, const Deadline& deadline) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t got = recv(fd, static_cast<char*>(data) + done, bytes - done, 0);
    if (got == 0) errno = ECONNRESET;
    if (got <= 0 && !await(fd, POLLIN, deadline)) return false;
    if (got > 0) done += static_cast<std::size_t>(got);
  }
  return true;
}

}  // namespace lockstep
