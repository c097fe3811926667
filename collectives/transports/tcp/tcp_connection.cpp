#include "collectives/transports/tcp/tcp_connection.hpp"

#include <sys/socket.h>

#include <cstring>

namespace lockstep {

void TcpConnection::add_dialled(Descriptor socket) {
  ended_[dialled] = !socket;
  sockets_[dialled] = std::move(socket);
  if (sending_fd_ < 0) sending_fd_ = sockets_[dialled].get();
}

void TcpConnection::add_accepted(Descriptor socket) {
  // A peer dials once, so a second hello is a replay.
  if (sockets_[accepted]) return;
  sockets_[accepted] = std::move(socket);
  if (sending_fd_ < 0) sending_fd_ = sockets_[accepted].get();
}

bool TcpConnection::is_broken() const {
  const auto is_open = [&](std::size_t which) { return sockets_[which] && !ended_[which]; };
  return failed_ || (is_connected() && !is_open(dialled) && !is_open(accepted));
}

std::size_t TcpConnection::write(std::span<iovec> pieces) {
  msghdr message{};
  message.msg_iov = pieces.data();
  message.msg_iovlen = pieces.size();
  const ssize_t sent = sendmsg(sending_fd_, &message, MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN && errno != EINTR) failed_ = true;
  return sent < 0 ? 0 : static_cast<std::size_t>(sent);
}

void TcpConnection::send(const Envelope& envelope, std::span<const iovec> pieces) {
  const iovec head{const_cast<Envelope*>(&envelope), sizeof envelope};
  std::array<iovec, 32> first;
  first[0] = head;
  const std::size_t taken = std::min(pieces.size(), first.size() - 1);
  std::copy_n(pieces.begin(), taken, first.begin() + 1);
  std::size_t sent = write({first.data(), taken + 1});
  if (sent == sizeof envelope + envelope.bytes) return;

  backlog_.reserve(sizeof envelope + capacity_);
  backlog_begin_ = backlog_end_ = 0;
  const auto keep_rest = [&](const iovec& piece) {
    const std::size_t skipped = std::min(sent, piece.iov_len);
    std::memcpy(backlog_.data() + backlog_end_, static_cast<std::byte*>(piece.iov_base) + skipped,
                piece.iov_len - skipped);
    backlog_end_ += piece.iov_len - skipped;
    sent -= skipped;
  };
  keep_rest(head);
  std::for_each(pieces.begin(), pieces.end(), keep_rest);
}

void TcpConnection::flush() {
  iovec rest{backlog_.data() + backlog_begin_, backlog_end_ - backlog_begin_};
  if (has_backlog()) backlog_begin_ += write({&rest, 1});
}

std::size_t TcpConnection::read(std::byte* into, std::size_t bytes) {
  for (const std::size_t which : {dialled, accepted}) {
    const int fd = sockets_[which].get();
    if (fd < 0 || ended_[which] || (has_heard() && fd != receiving_fd_)) continue;
    const ssize_t got = recv(fd, into, bytes, 0);
    if (got > 0) {
      receiving_fd_ = fd;
      return static_cast<std::size_t>(got);
    }
    ended_[which] = got == 0 || (errno != EAGAIN && errno != EINTR);
    if (ended_[which] && has_heard()) failed_ = true;
  }
  return 0;
}

Message TcpConnection::try_receive(std::size_t bytes) {
  inbox_.reserve(cache_line + capacity_);
  std::byte* start = inbox_.data() + cache_line - sizeof(Envelope);
  const auto* envelope = reinterpret_cast<const Envelope*>(start);
  const std::size_t whole = sizeof(Envelope) + bytes;
  if (received_ < whole) received_ += read(start + received_, whole - received_);
  is_awaited_ = received_ < whole && (received_ < sizeof(Envelope) || envelope->bytes == bytes);
  return is_awaited_ ? Message{} : Message{envelope, inbox_.data() + cache_line};
}

void TcpConnection::watch(std::vector<pollfd>& descriptors) const {
  if (has_backlog() && !failed_) descriptors.push_back({sending_fd_, POLLOUT, 0});
  if (!is_awaited_) return;
  for (const std::size_t which : {dialled, accepted}) {
    const int fd = sockets_[which].get();
    if (!ended_[which] && (!has_heard() || fd == receiving_fd_)) descriptors.push_back({fd, POLLIN, 0});
  }
}

}  // namespace lockstep
