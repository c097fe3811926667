#include "collectives/transports/shm/mailbox.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <cstring>

#include "lib/fail.hpp"
#include "lib/token.hpp"

namespace lockstep {
namespace {

std::string mailbox_name(pid_t pid, std::uint32_t number) {
  return fmt::format("lockstep/mailbox/{}/{:08x}", pid, number);
}

Proof postmark(const PeerTable& peers, int receiver) {
  return prove(peers.secret, static_cast<std::uint64_t>(receiver), "shared memory", 13);
}

/// A proof of the group's secret with room for one descriptor, as sendmsg() and recvmsg() take them.
struct Letter {
  Letter() = default;
  Letter(const Letter&) = delete;
  Letter& operator=(const Letter&) = delete;

  Proof proof{};
  iovec body{proof.data(), proof.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &body,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace

Mailbox::Mailbox()
    : number_(static_cast<std::uint32_t>(random_nonce())),
      listener_(listen_locally(mailbox_name(getpid(), number_))) {}

bool Mailbox::try_post(const PeerTable& peers, int peer, const MemoryFile& file) {
  Letter letter;
  letter.proof = postmark(peers, peer);
  cmsghdr* const enclosure = CMSG_FIRSTHDR(&letter.message);
  enclosure->cmsg_len = CMSG_LEN(sizeof(int));
  enclosure->cmsg_level = SOL_SOCKET;
  enclosure->cmsg_type = SCM_RIGHTS;
  const int fd = file.fd();
  std::memcpy(CMSG_DATA(enclosure), &fd, sizeof fd);

  const Descriptor socket = connect_locally(mailbox_name(peers[peer].pid, peers[peer].mailbox));
  if (socket && sendmsg(socket.get(), &letter.message, MSG_NOSIGNAL) >= 0) return true;
  const int reason = errno;
  // The group's next wait finds a rank that has gone.
  if (reason == ECONNREFUSED || reason == ECONNRESET || reason == EPIPE) return true;
  // The last means that too many of this user's descriptors are on their way.
  if (reason == EAGAIN || reason == EINTR || reason == ETOOMANYREFS) return false;
  fail(ErrorCode::aborted, "cannot share memory with rank {}: {}; the method tcp does without it", peer,
       reason == EACCES ? "it belongs to another user" : errno_text(reason));
}

bool Mailbox::is_open(const PeerInfo& peer) {
  return connect_locally(mailbox_name(peer.pid, peer.mailbox)) || errno != ECONNREFUSED;
}

std::optional<MemoryFile> Mailbox::try_take(const PeerTable& peers) {
  if (!sender_) {
    Descriptor socket = accept_connection(listener_.get());
    if (!socket || is_another_users(socket.get())) return std::nullopt;
    sender_ = std::move(socket);
  }
  Letter letter;
  const ssize_t got = recvmsg(sender_.get(), &letter.message, MSG_CMSG_CLOEXEC);
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  sender_ = {};
  int fd = -1;
  const cmsghdr* const enclosure = got > 0 ? CMSG_FIRSTHDR(&letter.message) : nullptr;
  if (enclosure != nullptr && enclosure->cmsg_type == SCM_RIGHTS &&
      enclosure->cmsg_len == CMSG_LEN(sizeof fd))
    std::memcpy(&fd, CMSG_DATA(enclosure), sizeof fd);
  Descriptor file(fd);
  if (got != sizeof(Proof) || !same_proof(letter.proof, postmark(peers, peers.rank))) return std::nullopt;
  if (!file) fail(ErrorCode::aborted, "cannot take the host's shared memory: too many files are open");
  return MemoryFile(std::move(file));
}

}  // namespace lockstep
