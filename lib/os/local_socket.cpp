#include "lib/os/local_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>

#include "lib/fail.hpp"

namespace lockstep {
namespace {

struct LocalName {
  explicit LocalName(const std::string& name)
      : length(static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 +
                                      name.copy(storage.sun_path + 1, sizeof storage.sun_path - 1))) {}
  [[nodiscard]] const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&storage); }

  sockaddr_un storage{.sun_family = AF_UNIX};
  socklen_t length;
};

Descriptor open_local_socket() {
  Descriptor socket = Descriptor::closed_on_fork(
      [] { return ::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (!socket) fail_system("open a socket");
  return socket;
}

}  // namespace

Descriptor listen_locally(const std::string& name) {
  Descriptor socket = open_local_socket();
  const LocalName place(name);
  if (bind(socket.get(), place.address(), place.length) != 0 || listen(socket.get(), SOMAXCONN) != 0) {
    const int reason = errno;
    refuse("cannot listen on @{}: {}", name, errno_text(reason));
  }
  return socket;
}

Descriptor connect_locally(const std::string& name) {
  Descriptor socket = open_local_socket();
  const LocalName place(name);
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

}  // namespace lockstep
