#include "launch/agent_set.hpp"

#include "launch/hosts/host_list.hpp"
#include "launch/hosts/remote_command.hpp"
#include "launch/messages/worker_command.hpp"
#include "lib/os/machine.hpp"

namespace lockstep::launch {
namespace {

/// A short timeout is meant for peers in a collective, and should not make a slow ssh look like a dead host.
constexpr Seconds least_time_to_start{10};
/// Past this many more pending connections than there are agents to come, the oldest is dropped.
constexpr std::size_t spare_connections = 128;

}  // namespace

AgentSet::AgentSet(const Job& job, const JobServices& services, std::function<void(const std::string&)> warn)
    : job_(job),
      services_(services),
      time_to_start_(std::max(timeout_of(job), least_time_to_start)),
      warn_(std::move(warn)) {
  if (takes_joiners(job)) job_file_.emplace(job.elastic->job_file, join_info(-1));
}

// The agent gives up first, since it can say what it tried.
JoinInfo AgentSet::join_info(int ticket) const {
  JoinInfo info{.token = services_.token(), .ticket = ticket, .timeout = time_to_start_ / 2};
  const std::uint16_t port = Endpoint::of_socket(listener_.get()).port();
  for (const Endpoint& address : services_.addresses().reachable)
    info.addresses.push_back(address.with_port(port).text());
  return info;
}

std::shared_ptr<RemotePool> AgentSet::add_pool(const HostSlots& host) {
  return pools_.emplace_back(
      std::make_shared<RemotePool>(host, static_cast<int>(pools_.size()), time_to_start_));
}

std::shared_ptr<RemotePool> AgentSet::open_pool(const HostSlots& host) {
  const std::string info = join_info(static_cast<int>(pools_.size())).text();
  std::shared_ptr<RemotePool> pool = add_pool(host);
  const Cluster& cluster = job_.cluster;
  const std::vector<std::string> command = worker_command(AgentTask());
  const std::string launcher = cluster.launcher.empty() ? ssh_launcher : cluster.launcher;
  try {
    if (own_address().empty() && job_.options.address.empty() && !is_this_host(host.name)) {
      pool->fail("the job listens only on loopback; start it with --interface");
    } else if (cluster.send_join_info && !cluster.is_local(host)) {
      cluster.send_join_info(host.name, info);
    } else {
      pool->start_agent(cluster.is_local(host) ? command : remote_command(launcher, host.name, command), info,
                        outlives_launcher(job_));
    }
  } catch (const Error& error) {
    pool->fail(error.what());
  }
  return pool;
}

void AgentSet::stop_listening() {
  job_file_.reset();
  listener_ = {};
  pending_.clear();
}

std::string AgentSet::address_of(const RankPool& pool) const {
  // From this host every address of ours works, so the choice of an agent here says nothing.
  const bool needs_ours =
      pool.address().empty() || (pool.identity() == host_identity() && job_.options.address.empty());
  return needs_ours && !own_address().empty() ? own_address() : pool.address();
}

std::string AgentSet::own_address() const {
  const Endpoint& first = services_.addresses().reachable.front();
  if (first.is_loopback()) return {};
  return dialled_.empty() ? first.host() : dialled_;
}

std::shared_ptr<RemotePool> AgentSet::pool_for(const AgentHello& hello) {
  if (hello.ticket < 0)
    return job_file_ ? add_pool({hello.host.name, std::clamp(hello.host.slots, 1, max_ranks)}) : nullptr;
  return hello.ticket < std::ssize(pools_) && pools_[hello.ticket]->awaits_agent() ? pools_[hello.ticket]
                                                                                   : nullptr;
}

void AgentSet::add_descriptors(std::vector<pollfd>& descriptors) const {
  descriptors.push_back({listener_.get(), POLLIN, 0});
  for (const AgentConnection& connection : pending_) descriptors.push_back(connection.descriptor());
}

std::vector<std::shared_ptr<RemotePool>> AgentSet::handle_events() {
  if (Descriptor socket = listener_ ? accept_connection(listener_.get()) : Descriptor()) {
    if (pending_.size() >= pools_.size() + spare_connections) pending_.pop_front();
    pending_.emplace_back(std::move(socket), services_.token(), AgentConnection::Side::launcher,
                          least_time_to_start);
  }
  std::vector<std::shared_ptr<RemotePool>> joined;
  for (auto connection = pending_.begin(); connection != pending_.end();) {
    const std::vector<std::string> messages = connection->exchange();
    // Only once, since it takes no token to cause it.
    if (connection->has_other_version() && warn_)
      std::exchange(warn_, nullptr)("an agent is refused: " + connection->trouble());
    const bool is_settled = !messages.empty() || !connection->trouble().empty();
    if (!messages.empty()) {
      const auto hello = decode<AgentHello>(messages.front());
      if (const std::shared_ptr<RemotePool> pool = pool_for(hello)) {
        pool->attach(std::move(*connection), hello, services_.describe_for_agent(hello.dialled),
                     job_.scatter);
        if (dialled_.empty() && hello.identity != host_identity()) dialled_ = hello.dialled;
        if (hello.ticket < 0) joined.push_back(pool);
      }
    }
    connection = is_settled ? pending_.erase(connection) : connection + 1;
  }
  return joined;
}

}  // namespace lockstep::launch
