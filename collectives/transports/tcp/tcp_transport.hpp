#pragma once

#include "collectives/transports/roster.hpp"
#include "collectives/transports/tcp/door.hpp"
#include "collectives/transports/tcp/link.hpp"

namespace lockstep {

/// A connection per channel, opened when it is first used.
class TcpTransport final : public Transport {
 public:
  TcpTransport(const Roster& roster, Descriptor listener, std::size_t capacity, Seconds timeout);

  /// Opens one connection to each of these peers, where all of them do the same. Without it two ranks
  /// often dial each other at once, and then acknowledgements cannot ride on data.
  void connect(const std::vector<int>& peers);

  bool try_send(Channel channel, const Envelope& envelope, std::span<const iovec> pieces) override;
  Message try_receive(Channel channel, std::size_t bytes) override;
  void release(Channel channel) override { links_[channel.index()]->release(); }
  int find_lost(Channel channel) override;
  bool sleep(Condition ready, Seconds span) override;

  /// Channels with a message that the kernel has not yet taken whole.
  [[nodiscard]] const std::vector<Channel>& backlog() const { return backlog_; }
  /// Hands the kernel more of them. Peers wait for those, so every wait must call this.
  void flush();

 private:
  Link& link_of(Channel channel);
  Link& connected_link(Channel channel);
  void admit();

  const Roster& roster_;
  std::size_t capacity_;
  Door door_;
  std::vector<std::unique_ptr<Link>> links_;
  std::vector<const Link*> links_in_use_;
  std::vector<Channel> backlog_;
  std::vector<pollfd> watched_;
};

}  // namespace lockstep
