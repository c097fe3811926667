#include "collectives/transports/tcp/tcp_transport.hpp"

namespace lockstep {

TcpTransport::TcpTransport(const Roster& roster, Descriptor listener, std::size_t capacity, Seconds timeout)
    : roster_(roster),
      capacity_(capacity),
      door_(roster.secret, roster.rank, std::move(listener), timeout),
      links_(roster.members.size() * lane_count) {
  backlog_.reserve(links_.size());
  watched_.reserve(links_.size() + 1);
}

Link& TcpTransport::link_of(Channel channel) {
  std::unique_ptr<Link>& link = links_[channel.index()];
  if (!link) {
    link = std::make_unique<Link>(capacity_);
    links_in_use_.push_back(link.get());
  }
  return *link;
}

void TcpTransport::admit() {
  door_.admit([&](Channel channel, Descriptor socket) { link_of(channel).add_accepted(std::move(socket)); });
}

Link& TcpTransport::connected_link(Channel channel) {
  Link& link = link_of(channel);
  if (!link.is_connected()) admit();
  if (!link.is_connected()) link.add_dialled(door_.dial(channel, roster_[channel.peer].stream));
  return link;
}

void TcpTransport::connect(const std::vector<int>& peers) {
  for (const int peer : peers) {
    if (peer < roster_.rank) connected_link({peer});
  }
  // Only a courtesy: a peer that is late, or dead, is dialled when it is needed.
  const Deadline patience(Seconds(0.02));
  for (const int peer : peers) {
    while (!link_of({peer}).is_connected() && !patience.passed())
      sleep([] { return false; }, patience.left());
  }
}

bool TcpTransport::try_send(Channel channel, const Envelope& envelope, std::span<const iovec> pieces) {
  Link& link = connected_link(channel);
  if (link.has_backlog()) flush();
  if (link.has_backlog()) return false;
  link.send(envelope, pieces);
  if (link.has_backlog()) backlog_.push_back(channel);
  return true;
}

void TcpTransport::flush() {
  for (const Channel channel : backlog_) link_of(channel).flush();
  std::erase_if(backlog_, [&](Channel channel) { return !link_of(channel).has_backlog(); });
}

Message TcpTransport::try_receive(Channel channel, std::size_t bytes) {
  Link& link = connected_link(channel);
  if (!link.has_heard()) admit();
  return link.try_receive(bytes);
}

int TcpTransport::find_lost(Channel channel) { return link_of(channel).is_broken() ? channel.peer : -1; }

bool TcpTransport::sleep(Condition ready, Seconds span) {
  if (ready()) return true;
  watched_.clear();
  for (const Link* link : links_in_use_) link->watch(watched_);
  const auto door_first = static_cast<std::ptrdiff_t>(watched_.size());
  door_.watch(watched_);
  poll_for(watched_, span);
  if (std::any_of(watched_.begin() + door_first, watched_.end(),
                  [](pollfd entry) { return entry.revents != 0; })) {
    admit();
  }
  return false;
}

}  // namespace lockstep
