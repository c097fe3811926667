#include "tests/double/nccl/mesh.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <deque>
#include <utility>

#include "tests/double/script.hpp"

namespace lockstep::doubles {
namespace {

constexpr int poll_ms = 5;

/// In the abstract namespace, so that nothing is left behind.
sockaddr_un address_for(const std::string& name, int rank) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "lockstep-double/%s/%d", name.c_str(),
                rank);
  return address;
}

int new_socket() { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); }

/// What is still to be written to a socket, or read from it.
struct PendingIo {
  std::byte* data;
  std::size_t left;
  /// For a length that has been read: what it must be.
  const std::size_t* got = nullptr;
  std::size_t wanted = 0;
};

Mesh::Outcome advance(int socket, std::deque<PendingIo>& pieces, bool writes) {
  for (; !pieces.empty(); pieces.pop_front()) {
    PendingIo& piece = pieces.front();
    while (piece.left != 0) {
      const ssize_t bytes = writes ? send(socket, piece.data, piece.left, MSG_DONTWAIT | MSG_NOSIGNAL)
                                   : recv(socket, piece.data, piece.left, MSG_DONTWAIT);
      if (bytes < 0 && (errno == EAGAIN || errno == EINTR)) return Mesh::Outcome::done;
      if (bytes <= 0) return Mesh::Outcome::peer_closed;
      piece.data += bytes;
      piece.left -= bytes;
    }
    if (piece.got != nullptr && *piece.got != piece.wanted) return Mesh::Outcome::wrong_length;
  }
  return Mesh::Outcome::done;
}

void deliver_to_self(int rank, const std::vector<Outgoing>& sends, std::vector<Incoming>& receives) {
  std::deque<std::span<const std::byte>> own;
  for (const Outgoing& message : sends) {
    if (message.peer == rank) own.push_back(message.bytes);
  }
  for (Incoming& message : receives) {
    if (message.peer != rank) continue;
    require(!own.empty() && own.front().size() == message.bytes.size(),
            "a receive from oneself needs its send in the same group");
    std::memcpy(message.bytes.data(), own.front().data(), message.bytes.size());
    own.pop_front();
  }
  require(own.empty(), "a send to oneself needs its receive in the same group");
}

}  // namespace

void Mesh::close() {
  for (int& socket : sockets_) {
    if (socket >= 0) ::close(std::exchange(socket, -1));
  }
}

bool Mesh::connect(const std::string& name, const std::atomic<bool>& stop) {
  const int size = static_cast<int>(sockets_.size());
  const int listener = new_socket();
  const sockaddr_un own = address_for(name, rank_);
  require(
      bind(listener, reinterpret_cast<const sockaddr*>(&own), sizeof own) == 0 && listen(listener, size) == 0,
      "an id and a rank must be used by one communicator only");
  for (int peer = 0; peer < rank_ && !stop; ++peer) {
    sockets_[peer] = new_socket();
    const sockaddr_un theirs = address_for(name, peer);
    while (!stop && ::connect(sockets_[peer], reinterpret_cast<const sockaddr*>(&theirs), sizeof theirs) != 0)
      poll(nullptr, 0, 1);
    send(sockets_[peer], &rank_, sizeof rank_, MSG_NOSIGNAL);
  }
  for (int missing = size - 1 - rank_; missing > 0 && !stop;) {
    pollfd pending{.fd = listener, .events = POLLIN};
    if (poll(&pending, 1, poll_ms) <= 0) continue;
    pollfd accepted{.fd = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC), .events = POLLIN};
    while (!stop && poll(&accepted, 1, poll_ms) <= 0) continue;
    int peer = 0;
    if (recv(accepted.fd, &peer, sizeof peer, MSG_DONTWAIT) != sizeof peer) {
      ::close(accepted.fd);
      continue;
    }
    sockets_.at(peer) = accepted.fd;
    --missing;
  }
  ::close(listener);
  return !stop;
}

Mesh::Outcome Mesh::exchange(const std::vector<Outgoing>& sends, std::vector<Incoming>& receives,
                             const std::atomic<bool>& stop) {
  deliver_to_self(rank_, sends, receives);
  std::vector<std::deque<PendingIo>> outgoing(sockets_.size());
  std::vector<std::deque<PendingIo>> incoming(sockets_.size());
  std::deque<std::size_t> lengths;
  for (const Outgoing& message : sends) {
    std::size_t& length = lengths.emplace_back(message.bytes.size());
    outgoing[message.peer].push_back({reinterpret_cast<std::byte*>(&length), sizeof length});
    outgoing[message.peer].push_back({const_cast<std::byte*>(message.bytes.data()), length});
  }
  for (Incoming& message : receives) {
    std::size_t& length = lengths.emplace_back();
    incoming[message.peer].push_back(
        {reinterpret_cast<std::byte*>(&length), sizeof length, &length, message.bytes.size()});
    incoming[message.peer].push_back({message.bytes.data(), message.bytes.size()});
  }
  while (!stop) {
    std::vector<pollfd> waits;
    for (int peer = 0; peer < static_cast<int>(sockets_.size()); ++peer) {
      if (peer == rank_) continue;
      for (const bool writes : {true, false}) {
        std::deque<PendingIo>& pieces = writes ? outgoing[peer] : incoming[peer];
        if (const Outcome outcome = advance(sockets_[peer], pieces, writes); outcome != Outcome::done)
          return outcome;
        if (!pieces.empty()) waits.push_back({sockets_[peer], static_cast<short>(writes ? POLLOUT : POLLIN)});
      }
    }
    if (waits.empty()) return Outcome::done;
    poll(waits.data(), waits.size(), poll_ms);
  }
  return Outcome::stopped;
}

std::vector<Incoming> Mesh::gather(std::span<const std::byte> own, const std::atomic<bool>& stop) {
  std::vector<Outgoing> sends;
  std::vector<Incoming> receives;
  for (int peer = 0; peer < static_cast<int>(sockets_.size()); ++peer) {
    sends.push_back({peer, own});
    receives.push_back({peer, Bytes(own.size())});
  }
  if (exchange(sends, receives, stop) != Outcome::done) receives.clear();
  return receives;
}

}  // namespace lockstep::doubles
