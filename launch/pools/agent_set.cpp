#include "launch/pools/agent_set.hpp"

#include <sys/timerfd.h>
#include <unistd.h>

#include <filesystem>

#include "launch/hosts/host_list.hpp"
#include "launch/hosts/remote_command.hpp"
#include "launch/messages/protocol.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/os/socket.hpp"
#include "lib/results/secrets.hpp"

namespace lockstep::launch {
namespace {

// A short timeout is meant for peers in a collective, and should not make a slow ssh look like a dead host.
constexpr Seconds least_time_to_start{10};
constexpr Seconds least_patience{5};
/// For ssh or srun to exit, once its agent has.
constexpr Seconds time_to_hang_up{2};
/// Past this many more strangers than there are agents to come, the oldest is dropped.
constexpr std::size_t spare_strangers = 128;

Descriptor open_ticker() {
  Descriptor ticker(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
  const timespec gap{0, std::chrono::duration_cast<std::chrono::nanoseconds>(Channel::beat).count()};
  const itimerspec setting{gap, gap};
  if (!ticker || timerfd_settime(ticker.get(), 0, &setting, nullptr) != 0) fail_system("start a timer");
  return ticker;
}

/// ssh passes no variables on. Which devices are visible is each host's own affair, and the other two name
/// the job from which this one was started.
Variables inherited_variables() {
  Variables variables = tuning_variables();
  std::erase_if(variables, [](const auto& variable) {
    const std::string& name = variable.first;
    return name == "CUDA_VISIBLE_DEVICES" || name == "NCCL_COMM_ID" ||
           name.ends_with("_precondition_transports");
  });
  return variables;
}

}  // namespace

Fleet::Fleet(const Job& job, Venue& venue, bool has_vendor)
    : job_(job),
      venue_(venue),
      has_vendor_(has_vendor),
      time_to_start_(std::max(job.options.timeout.value_or(default_timeout), least_time_to_start)),
      patience_(std::max(job.options.timeout.value_or(default_timeout), least_patience)),
      listener_(listen_on(venue.reach().listen)),
      ticker_(open_ticker()) {
  if (job.elastic && !job.elastic->job_file.empty()) job_file_.emplace(job.elastic->job_file, invitation(-1));
}

// The agent gives up first, since it can say what it tried.
Invitation Fleet::invitation(int ticket) const {
  Invitation invitation{.token = venue_.token(), .ticket = ticket, .patience = time_to_start_ / 2};
  const std::uint16_t port = Endpoint::of_socket(listener_.get()).port();
  for (const Endpoint& address : venue_.reach().addresses)
    invitation.addresses.push_back(address.with_port(port).text());
  return invitation;
}

AgentLink& Fleet::summon(const HostSlots& host) {
  const auto ticket = static_cast<int>(agents_.size());
  AgentLink& agent = agents_.emplace_back(host, ticket, job_, venue_, time_to_start_);
  const Cluster& cluster = job_.cluster;
  const std::vector<std::string> command = worker_command(agent_worker, Record());
  const std::string launcher = cluster.launcher.empty() ? ssh_launcher : cluster.launcher;
  try {
    if (own_address().empty() && job_.options.address.empty() && !is_this_host(host.name)) {
      agent.fail("the job listens only on loopback; start it with --interface");
    } else if (cluster.invite && !cluster.is_local(host)) {
      cluster.invite(host.name, invitation(ticket).text());
    } else {
      agent.summon(cluster.is_local(host) ? command : remote_command(launcher, host.name, command),
                   invitation(ticket).text());
    }
  } catch (const Error& error) {
    agent.fail(error.what());
  }
  return agent;
}

void Fleet::start(AgentLink& agent, int rank, int place, int places) {
  agent.start(rank, place, places, address_of(agent));
}

std::string Fleet::address_of(const AgentLink& agent) const {
  // From this host every address of ours works, so the agent's choice says nothing.
  const bool needs_ours = agent.is_on_this_host() && job_.options.address.empty() && !own_address().empty();
  return needs_ours ? own_address() : agent.address();
}

std::string Fleet::own_address() const {
  const Endpoint& first = venue_.reach().addresses.front();
  if (first.is_loopback()) return {};
  return dialled_.empty() ? first.host() : dialled_;
}

void Fleet::admit(Channel channel, const Record& hello) {
  const std::int64_t ticket = hello.integer("ticket");
  if (ticket < 0 && job_file_) {
    const auto slots = static_cast<int>(std::clamp<std::int64_t>(hello.integer("slots"), 1, max_ranks));
    joiners_.push_back(&agents_.emplace_back(HostSlots{hello.text("name"), slots},
                                             static_cast<int>(agents_.size()), job_, venue_, time_to_start_));
  } else if (ticket < 0 || ticket >= std::ssize(agents_) || agents_[ticket].is_over() ||
             agents_[ticket].is_attached()) {
    return;
  }
  AgentLink& agent = ticket < 0 ? agents_.back() : agents_[ticket];
  channel.set_patience(patience_);
  agent.attach(std::move(channel), hello);
  if (dialled_.empty() && !agent.is_on_this_host()) dialled_ = hello.text("dialled");

  // The channel is not encrypted, and the agent has the token already.
  Variables variables = venue_.shared_variables(hello.text("dialled"));
  std::erase_if(variables, [](const auto& variable) { return variable.first == "LOCKSTEP_TOKEN"; });
  std::error_code no_folder;
  agent.brief(Orders{.command = job_.command,
                     .program = executable_path(),
                     .folder = std::filesystem::current_path(no_folder),
                     .variables = variables,
                     .defaults = inherited_variables(),
                     .rank_variable = venue_.rank_variable(),
                     .gather = job_.gather,
                     .pin = job_.pin,
                     .terminal = !job_.on_line && isatty(STDOUT_FILENO) != 0,
                     .patience = patience_,
                     .outlives = outlives_launcher(job_),
                     .has_vendor = has_vendor_}
                  .message());
}

void Fleet::screen_strangers() {
  if (Descriptor socket = listener_ ? accept_connection(listener_.get()) : Descriptor()) {
    if (strangers_.size() >= agents_.size() + spare_strangers) strangers_.pop_front();
    strangers_.emplace_back(std::move(socket), venue_.token(), Channel::Side::launcher, least_time_to_start);
  }
  for (auto stranger = strangers_.begin(); stranger != strangers_.end();) {
    // An agent says nothing after its hello until it has its orders.
    const std::vector<Message> messages = stranger->exchange();
    const bool is_settled = !messages.empty() || !stranger->trouble().empty();
    if (!messages.empty()) admit(std::move(*stranger), messages.front().head);
    stranger = is_settled ? strangers_.erase(stranger) : stranger + 1;
  }
}

std::vector<pollfd> Fleet::interests() const {
  std::vector<pollfd> interests{{listener_.get(), POLLIN, 0}, {ticker_.get(), POLLIN, 0}};
  for (const Channel& stranger : strangers_) interests.push_back(stranger.interest());
  for (const AgentLink& agent : agents_) agent.add_interests(interests);
  return interests;
}

void Fleet::note(const ChildChange& change) {
  for (AgentLink& agent : agents_) agent.note(change);
}

std::vector<RankChange> Fleet::advance() {
  std::uint64_t ticks = 0;
  [[maybe_unused]] const ssize_t got = read(ticker_.get(), &ticks, sizeof ticks);
  screen_strangers();
  std::vector<RankChange> changes;
  for (AgentLink& agent : agents_) agent.advance(changes);
  return changes;
}

// Only silence bounds the first wait, since a large file on a slow link takes what it takes.
void Fleet::disband(const std::string& cause, Signals& signals) {
  job_file_.reset();
  listener_ = {};
  strangers_.clear();
  for (AgentLink& agent : agents_) agent.dismiss(cause);
  const auto turn = [&] {
    std::vector<pollfd> watched = interests();
    watched.push_back(signals.interest());
    venue_.streams().move(std::move(watched), Channel::beat);
    const bool is_hurried = signals.take() != 0;
    while (const auto change = next_child_change()) note(*change);
    advance();
    return !is_hurried;
  };
  while (!std::ranges::all_of(agents_, &AgentLink::is_over)) {
    if (!turn()) return;
  }
  const Deadline deadline(time_to_hang_up);
  while (std::ranges::any_of(agents_, &AgentLink::has_process) && !deadline.passed() && turn()) {
  }
}

bool Fleet::awaits_any() const {
  return std::ranges::count(agents_, AgentLink::State::awaited, &AgentLink::state) > 0;
}

std::vector<HostFailure> Fleet::failures() const {
  std::vector<HostFailure> failures;
  for (const AgentLink& agent : agents_) {
    if (agent.state() == AgentLink::State::failed) failures.push_back(agent.failure());
  }
  return failures;
}

}  // namespace lockstep::launch
