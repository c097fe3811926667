#include "collectives/transports/tcp/tcp_transport.hpp"

namespace lockstep {

TcpTransport::TcpTransport(const PeerTable& peers, Descriptor listener, std::size_t capacity, Seconds timeout)
    : peers_(peers),
      capacity_(capacity),
      connector_(peers.secret, peers.rank, std::move(listener), timeout),
      connections_(peers.members.size() * lane_count) {
  backlog_.reserve(connections_.size());
  watched_.reserve(connections_.size() + 1);
}

TcpConnection& TcpTransport::connection_of(Channel channel) {
  std::unique_ptr<TcpConnection>& connection = connections_[channel.index()];
  if (!connection) {
    connection = std::make_unique<TcpConnection>(capacity_);
    in_use_.push_back(connection.get());
  }
  return *connection;
}

void TcpTransport::admit() {
  connector_.admit(
      [&](Channel channel, Descriptor socket) { connection_of(channel).add_accepted(std::move(socket)); });
}

TcpConnection& TcpTransport::connected(Channel channel) {
  TcpConnection& connection = connection_of(channel);
  if (!connection.is_connected()) admit();
  if (!connection.is_connected())
    connection.add_dialled(connector_.dial(channel, peers_[channel.peer].stream));
  return connection;
}

void TcpTransport::connect(const std::vector<int>& ranks) {
  for (const int peer : ranks) {
    if (peer < peers_.rank) connected({peer});
  }
  // Only an optimisation: a peer that is late, or dead, is dialled when it is needed.
  const Deadline wait_limit(Seconds(0.02));
  for (const int peer : ranks) {
    while (!connection_of({peer}).is_connected() && !wait_limit.passed())
      sleep([] { return false; }, wait_limit.left());
  }
}

bool TcpTransport::try_send(Channel channel, const Envelope& envelope, std::span<const iovec> pieces) {
  TcpConnection& connection = connected(channel);
  if (connection.has_backlog()) flush();
  if (connection.has_backlog()) return false;
  connection.send(envelope, pieces);
  if (connection.has_backlog()) backlog_.push_back(channel);
  return true;
}

void TcpTransport::flush() {
  for (const Channel channel : backlog_) connection_of(channel).flush();
  std::erase_if(backlog_, [&](Channel channel) { return !connection_of(channel).has_backlog(); });
}

Message TcpTransport::try_receive(Channel channel, std::size_t bytes) {
  TcpConnection& connection = connected(channel);
  if (!connection.has_heard()) admit();
  return connection.try_receive(bytes);
}

int TcpTransport::find_lost(Channel channel) {
  return connection_of(channel).is_broken() ? channel.peer : -1;
}

bool TcpTransport::sleep(Condition ready, Seconds span) {
  if (ready()) return true;
  watched_.clear();
  for (const TcpConnection* connection : in_use_) connection->watch(watched_);
  const auto connector_first = static_cast<std::ptrdiff_t>(watched_.size());
  connector_.watch(watched_);
  poll_for(watched_, span);
  if (std::any_of(watched_.begin() + connector_first, watched_.end(),
                  [](pollfd entry) { return entry.revents != 0; })) {
    admit();
  }
  return false;
}

}  // namespace lockstep
