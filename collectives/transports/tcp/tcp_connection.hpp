#pragma once

#include <vector>

#include "collectives/transports/transport.hpp"
#include "lib/aligned_memory.hpp"
#include "lib/os/descriptor.hpp"

namespace lockstep {

/// One channel's bytes over TCP. Either rank may connect, and both may at once, so it can have two
/// sockets: each rank then sends on the first that it had, and reads from the one that data arrives on.
class TcpConnection {
 public:
  explicit TcpConnection(std::size_t capacity) : capacity_(capacity) {}

  /// An empty socket stands for a refused connection.
  void add_dialled(Descriptor socket);
  void add_accepted(Descriptor socket);
  [[nodiscard]] bool is_connected() const { return sending_fd_ >= 0 || ended_[dialled]; }
  /// Until data has arrived, it may do so on a socket that is yet to be admitted.
  [[nodiscard]] bool has_heard() const { return receiving_fd_ >= 0; }
  [[nodiscard]] bool is_broken() const;

  /// What the socket does not take at once waits here for flush(). Only when there is no backlog.
  void send(const Envelope& envelope, std::span<const iovec> pieces);
  [[nodiscard]] bool has_backlog() const { return backlog_begin_ < backlog_end_; }
  void flush();

  /// Reads no more than a message of `bytes`: a length on the wire is only ever compared.
  Message try_receive(std::size_t bytes);
  void release() { received_ = 0; }

  /// Adds the descriptors that an unfinished send or receive waits on.
  void watch(std::vector<pollfd>& descriptors) const;

 private:
  static constexpr std::size_t dialled = 0;
  static constexpr std::size_t accepted = 1;

  std::size_t write(std::span<iovec> pieces);
  std::size_t read(std::byte* into, std::size_t bytes);

  std::size_t capacity_;
  std::array<Descriptor, 2> sockets_;
  std::array<bool, 2> ended_{};
  int sending_fd_ = -1;
  int receiving_fd_ = -1;
  bool failed_ = false;

  AlignedMemory backlog_;
  std::size_t backlog_begin_ = 0;
  std::size_t backlog_end_ = 0;

  AlignedMemory inbox_;
  std::size_t received_ = 0;
  bool is_awaited_ = false;
};

}  // namespace lockstep
