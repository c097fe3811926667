#pragma once

#include "collectives/transports/peer_table.hpp"
#include "collectives/transports/tcp/connector.hpp"
#include "collectives/transports/tcp/tcp_connection.hpp"

namespace lockstep {

/// A connection per channel, opened when it is first used.
class TcpTransport final : public Transport {
 public:
  TcpTransport(const PeerTable& peers, Descriptor listener, std::size_t capacity, Seconds timeout);

  /// Opens one connection to each of these peers, where all of them do the same. Without it two ranks
  /// often dial each other at once, and then acknowledgements cannot ride on data.
  void connect(const std::vector<int>& ranks);

  bool try_send(Channel channel, const Envelope& envelope, std::span<const iovec> pieces) override;
  Message try_receive(Channel channel, std::size_t bytes) override;
  void release(Channel channel) override { connections_[channel.index()]->release(); }
  int find_lost(Channel channel) override;
  bool sleep(Condition ready, Seconds span) override;

  /// Channels with a message that the kernel has not yet taken whole.
  [[nodiscard]] const std::vector<Channel>& backlog() const { return backlog_; }
  /// Hands the kernel more of them. Peers wait for those, so every wait must call this.
  void flush();

 private:
  TcpConnection& connection_of(Channel channel);
  TcpConnection& connected(Channel channel);
  void admit();

  const PeerTable& peers_;
  std::size_t capacity_;
  Connector connector_;
  std::vector<std::unique_ptr<TcpConnection>> connections_;
  std::vector<const TcpConnection*> in_use_;
  std::vector<Channel> backlog_;
  std::vector<pollfd> watched_;
};

}  // namespace lockstep
