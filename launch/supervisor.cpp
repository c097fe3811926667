#include "launch/supervisor.hpp"

#include <unistd.h>

#include "launch/cause.hpp"
#include "launch/hosts/cluster_facts.hpp"
#include "launch/pools/vendor_command.hpp"
#include "lib/fail.hpp"
#include "lib/overloaded.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {

std::vector<HostSlots> hosts_in_use(const Job& job) {
  if (job.cluster.hosts.empty()) return {{"localhost", job.ranks}};
  std::vector<HostSlots> hosts;
  for (const int index : job.cluster.place(job.ranks)) {
    if (index == std::ssize(hosts)) hosts.push_back({job.cluster.hosts[index].name, 0});
    ++hosts.back().slots;
  }
  return hosts;
}

Supervisor::Supervisor(const Job& job, const std::optional<Availability>& plugin)
    : job_(job), services_(job, plugin), time_limit_(job.time_limit.value_or(Deadline::longest)) {
  if (!job.cluster.hosts.empty() || takes_joiners(job) || outlives_launcher(job))
    agents_.emplace(job, services_, [this](const std::string& line) { say(line); });
}

Outcome Supervisor::run(Policy& policy) {
  policy_ = &policy;
  try {
    supervise();
  } catch (const Error& error) {
    if (!outlives_launcher(job_) || error.code() != ErrorCode::timeout) throw;
    return detach(error.what());
  }
  const int cut_short_by = close_pools();
  loop_.descendants().kill_all();
  flush(policy.time_to_flush());
  Outcome outcome = policy.outcome();
  if (cut_short_by != 0 && outcome.kind == Outcome::Kind::finished) {
    outcome = interrupted_by(cut_short_by);
    outcome.cause += " before all files had arrived; the rest are in lockstep-spool-* in their hosts' TMPDIR";
  }
  outcome.positions.resize(job_.ranks);
  outcome.failed_hosts = failed_hosts();
  return outcome;
}

void Supervisor::supervise() {
  // It waits for every host, so that all who fail are named.
  while (std::ranges::count(pools_, RankPool::State::opening, &RankPool::state) > 0 && !forced_ending())
    poll(time_limit_.left());
  if (!forced_ending()) {
    policy_->start();
    while (policy_->advance() && !forced_ending()) poll(time_limit_.left());
  }

  const Deadline deadline(policy_->stop());
  const bool is_any_running = has_running();
  for (const auto& pool : pools_) {
    if (is_any_running && pool->state() == RankPool::State::ready) pool->terminate();
  }
  for (const int before = interruptions_; has_running() && !deadline.passed() && interruptions_ == before;) {
    poll(deadline.left());
    policy_->advance();
  }
}

// Only silence bounds the wait for an agent, since a large file on a slow link takes what it takes.
int Supervisor::close_pools() {
  is_closing_ = true;
  if (agents_) agents_->stop_listening();
  const std::string cause = policy_->outcome().cause;
  for (const auto& pool : pools_) pool->close(cause);
  const int before = interruptions_;
  const int earlier_signal = interruption_;
  poll(Seconds(0));
  while (!std::ranges::all_of(pools_, &RankPool::is_finished) && interruptions_ == before)
    poll(Deadline::longest);
  // The ranks have ended, so a signal now matters only if it leaves files behind.
  const int signal = std::exchange(interruption_, earlier_signal);
  const bool is_any_open = std::ranges::count(pools_, RankPool::State::closing, &RankPool::state) > 0;
  return is_any_open && !job_.gather.empty() ? signal : 0;
}

// We have lost etcd or the agents. It may be we who are cut off, so the workers are left running.
Outcome Supervisor::detach(const std::string& cause) {
  loop_.descendants().spare_all();
  services_.keep_store();
  flush(timeout_of(job_));
  return {.kind = Outcome::Kind::failed,
          .cause = cause +
                   "; workers that still reach etcd go on without this launcher, and write to "
                   "lockstep-spool-* in their hosts' TMPDIR",
          .positions = std::vector<std::string>(job_.ranks),
          .failed_hosts = failed_hosts()};
}

void Supervisor::flush(Seconds span) {
  const int before = interruptions_;
  const Deadline deadline(span);
  do {
    wait({}, console_.empty() ? Seconds(0) : deadline.left());
    console_.write_some();
  } while (!console_.empty() && !deadline.passed() && interruptions_ == before);
}

RankPool& Supervisor::open_pool(const HostSlots& host, bool in_agent) {
  if (in_agent) return *pools_.emplace_back(agents_.value().open_pool(host));
  return *pools_.emplace_back(open_pool_here(host, local_setup_));
}

void Supervisor::start_all(const std::vector<RankPool*>& pools) {
  std::vector<PoolShare> shares;
  int rank = 0;
  for (RankPool* pool : pools) {
    const int slots = pool->host().slots;
    shares.push_back(
        {pool, {.first_rank = rank, .count = slots, .slots = slots, .address = address_of(*pool)}});
    rank += slots;
  }
  if (local_setup_.vendor) {
    vendor_.emplace(launcher_name(*local_setup_.vendor), shares,
                    agents_ ? std::optional(agents_->time_to_start()) : std::nullopt);
  } else {
    for (const PoolShare& share : shares) share.pool->start(share.ranks);
  }
}

Wakeup Supervisor::wait(std::vector<pollfd> descriptors, Seconds span) {
  descriptors.push_back(console_.descriptor());
  Wakeup wakeup = loop_.poll(std::move(descriptors), span);
  if (wakeup.signal != 0) {
    interruption_ = wakeup.signal;
    ++interruptions_;
  }
  return wakeup;
}

void Supervisor::poll(Seconds span) {
  std::vector<pollfd> descriptors;
  for (const auto& pool : pools_) {
    pool->hold_output(console_.full());
    pool->add_descriptors(descriptors);
  }
  policy_->add_descriptors(descriptors);
  if (agents_) {
    agents_->add_descriptors(descriptors);
    span = std::min(span, AgentConnection::heartbeat);
  }
  const Wakeup wakeup = wait(std::move(descriptors), std::min(span, policy_->longest_wait()));

  if (agents_) {
    for (const std::shared_ptr<RemotePool>& joined : agents_->handle_events()) {
      pools_.push_back(joined);
      policy_->on_join(*joined);
    }
  }
  for (const auto& pool : pools_) {
    pool->handle_events(wakeup);
    for (const PoolEvent& event : pool->take_events()) dispatch(*pool, event);
  }
  if (!is_closing_) policy_->handle_events(wakeup);
  console_.write_some();
}

void Supervisor::dispatch(RankPool& pool, const PoolEvent& event) {
  std::visit(
      Overloaded{
          [&](const RankStarted& started) {
            if (vendor_) vendor_->note(started);
          },
          [&](const RankPrinted& printed) {
            const auto& [rank, is_error, line] = printed;
            if (job_.on_line) return job_.on_line(rank, is_error, line);
            console_.print(is_error ? STDERR_FILENO : STDOUT_FILENO, std::to_string(rank), line);
          },
          [&](const RankReplied& reply) { deliver(reply); },
          [&](const RankLocated& position) { policy_->on_position(position); },
          [&](const RankChanged& change) {
            if (vendor_) vendor_->note(change);
            if (!is_closing_) policy_->on_change(change);
          },
          [&](const PoolLost& loss) {
            if (!is_closing_) policy_->on_loss(pool, loss);
          },
          [&](const ToolPrinted& printed) { console_.print(STDERR_FILENO, printed.tool, printed.line); },
          [&](const DaemonWanted& request) { vendor_.value().note(request); },
          [&](const VendorExited& exit) { vendor_.value().note(pool, exit); }},
      event);
}

void Supervisor::deliver(const RankReplied& reply) const {
  std::visit(Overloaded{[&](const TaskReply& task) {
                          if (job_.on_reply) job_.on_reply(reply.rank, task.encoded);
                        },
                        [](const SpooledRecord& /*for_an_agent*/) {},
                        [&](const GroupFacts& facts) {
                          const std::string& method_name =
                              job_.method_name.empty() ? facts.method : job_.method_name;
                          auto& known = job_.cluster.facts->groups[{method_name, facts.ranks}];
                          for (const auto& [name, values] : facts.values)
                            known[name].insert(values.begin(), values.end());
                        }},
             reply.message);
}

void Supervisor::say(const std::string& line) {
  const std::string shown = printable(line);
  job_.on_line ? job_.on_line(-1, true, shown) : console_.print(STDERR_FILENO, "lockstep", shown);
}

bool Supervisor::has_running() const { return std::ranges::any_of(pools_, &RankPool::has_running); }

std::vector<HostFailure> Supervisor::failed_hosts() const {
  std::vector<HostFailure> failures;
  for (const auto& pool : pools_) {
    if (pool->state() == RankPool::State::lost) failures.push_back({pool->host().name, pool->loss()});
  }
  return failures;
}

std::optional<Outcome> Supervisor::forced_ending() const {
  if (interruption_ != 0) return interrupted_by(interruption_);
  if (const int trouble = console_.trouble())
    return Outcome{Outcome::Kind::failed, "cannot write the ranks' output: " + errno_text(trouble)};
  if (!time_limit_.passed()) return std::nullopt;
  return Outcome{Outcome::Kind::timed_out,
                 fmt::format("the job timed out at its time limit of {:g} s", time_limit_.seconds())};
}

}  // namespace lockstep::launch
