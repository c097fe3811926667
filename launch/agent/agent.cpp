#include "launch/agent/agent.hpp"

#include <unistd.h>

#include <iostream>

#include "collectives/elastic/journal.hpp"
#include "collectives/stores/etcd.hpp"
#include "launch/agent/spool.hpp"
#include "launch/messages/connection.hpp"
#include "launch/messages/encoding.hpp"
#include "launch/pools/rank_pool.hpp"
#include "launch/process/pause.hpp"
#include "lib/fail.hpp"
#include "lib/os/interfaces.hpp"
#include "lib/os/machine.hpp"
#include "lib/os/socket.hpp"
#include "lib/overloaded.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

/// Past this, ranks that print must wait, and files too.
constexpr std::size_t longest_backlog = std::size_t{4} << 20;

/// A connection to the launcher, and the addresses of its two ends.
struct Dialled {
  AgentConnection connection;
  std::string launcher;
  std::string own;
};

/// Takes the first of the launcher's addresses that works from here, or fails with what happened at each. A
/// launcher listens before it hands them out, so only an address that was silent is worth another try.
Dialled dial(const JoinInfo& info) {
  const Deadline deadline(info.timeout);
  for (Seconds span{0.5};; span *= 2) {
    std::vector<std::string> troubles;
    bool was_silent = false;
    for (const std::string& address : info.addresses) {
      const Endpoint launcher = Endpoint::parse(address);
      Descriptor socket = connect_to(launcher, Deadline(std::min(span, deadline.left())));
      if (!socket) {
        was_silent = was_silent || errno == ETIMEDOUT;
        troubles.push_back(fmt::format("{} ({})", address, errno_text(errno)));
        continue;
      }
      const Endpoint own = Endpoint::of_socket(socket.get());
      AgentConnection connection(std::move(socket), info.token, AgentConnection::Side::agent, info.timeout);
      while (!connection.is_authenticated() && connection.trouble().empty()) {
        pollfd descriptor = connection.descriptor();
        poll_for({&descriptor, 1}, AgentConnection::heartbeat);
        connection.exchange();
      }
      if (connection.is_authenticated()) return {std::move(connection), launcher.host(), own.host()};
      troubles.push_back(fmt::format("{} ({})", address, connection.trouble()));
    }
    if (!was_silent || deadline.passed())
      fail(ErrorCode::peer_lost, "cannot reach the launcher at {}", join(troubles, " or "));
  }
}

/// Hands the launcher's messages to a pool, and the pool's events and the ranks' files to the launcher.
class Agent {
 public:
  Agent(const JoinInfo& info, const JoinOptions& options)
      : info_(info), options_(options), dialled_(dial(info)) {}

  Outcome run() {
    connection_.send(encode(AgentHello{
        info_.ticket, {host_name(), options_.slots}, host_identity(), dialled_.launcher, spool_.folder()}));
    while (is_wanted() && is_connected()) poll();
    pause_.reset();
    if (pool_ && job_.outlives_launcher && is_wanted()) go_on_alone();
    if (pool_) attempt([&] { pool_->close(""); });
    pool_.reset();
    loop_.descendants().kill_all();
    if (is_closing_) send_the_rest();

    if (release_) {
      spool_.discard();
      return {release_->cause.empty() ? Outcome::Kind::finished : Outcome::Kind::failed, release_->cause};
    }
    std::string cause = is_connected() ? "interrupted" : "lost the launcher: " + connection_.trouble();
    if (drop_) cause = drop_->cause;
    if (!spool_.is_empty()) cause += "; this host's results are kept in " + spool_.folder().string();
    return {drop_ || !is_connected() ? Outcome::Kind::failed : Outcome::Kind::interrupted, cause};
  }

 private:
  [[nodiscard]] bool is_wanted() const { return !is_closing_ && !drop_ && interruptions_ < 2; }
  [[nodiscard]] bool has_workers() const { return pool_->has_running() && is_wanted(); }
  [[nodiscard]] bool is_connected() const { return connection_.trouble().empty(); }
  void send(const AgentMessage& message) { connection_.send(encode(message)); }

  void poll(Seconds span = AgentConnection::heartbeat) {
    std::vector<pollfd> descriptors{connection_.descriptor()};
    if (pool_) {
      pool_->hold_output(is_connected() && (is_held_ || connection_.backlog() > longest_backlog));
      pool_->add_descriptors(descriptors);
    }
    const Wakeup wakeup = loop_.poll(std::move(descriptors), span);
    if (wakeup.signal != 0 && ++interruptions_ == 1) {
      send(AgentLeaving{});
      if (pool_) pool_->terminate();
    }
    if (pool_) attempt([&] { pool_->handle_events(wakeup); });
    if (is_connected() && next_scan_.passed() && send_files())
      next_scan_ = Deadline(AgentConnection::heartbeat);
    for (const std::string& message : connection_.exchange())
      attempt([&] { handle(decode<LauncherMessage>(message)); });
  }

  /// If the step fails, the launcher learns why and drops this host.
  void attempt(FunctionRef<void()> step) {
    try {
      step();
    } catch (const Error& error) {
      send(PoolEvent(PoolLost{error.what()}));
    }
    forward_events();
  }

  void handle(const LauncherMessage& message) {
    std::visit(Overloaded{[this](const FilePiece& piece) { spool_.receive(piece); },
                          [this](const OpenPool& job) { open_pool(job); },
                          [this](const StartRanks& ranks) { pool().start(ranks); },
                          [this](SignalRank order) { pool().signal(order.rank, order.number); },
                          [this](TerminateRanks) { pool().terminate(); },
                          [this](HoldOutput order) { is_held_ = order.is_held; },
                          [this](ClosePool) { is_closing_ = true; },
                          [this](SetPaused order) { set_paused(order.is_paused); },
                          [this](const ShowNotice& notice) { options_.on_notice(notice.text); },
                          [this](const DropAgent& drop) { drop_ = drop; },
                          [this](const ReleaseAgent& release) { release_ = release; }},
               message);
  }

  RankPool& pool() {
    if (!pool_) refuse("the launcher gave an order for a pool that is not open");
    return *pool_;
  }

  /// Whatever would keep a rank from starting shows here, before any host starts one.
  void open_pool(const OpenPool& job) {
    job_ = job;
    connection_.set_silence_limit(job.silence_limit);
    // Like mpirun, we stay where we are on a host that lacks the folder.
    [[maybe_unused]] const int ignored = chdir(job.folder.c_str());
    PoolSetup setup = job.setup;
    if (setup.command.at(0) == job.program) setup.command[0] = executable_path();
    require_program(setup.command[0]);
    std::erase_if(setup.inherited, [](const auto& variable) {
      return environment_variable(variable.first.c_str()).has_value();
    });
    // A choice that names the launcher's own address means the network that it is on.
    const std::string& choice = options_.address.empty() ? job.network : options_.address;
    const std::string address =
        choice.empty() || choice == dialled_.launcher ? dialled_.own : choose_address(choice);
    setup.variables.emplace_back("LOCKSTEP_TOKEN", info_.token);
    if (!job.gather.empty())
      setup.variables.insert(setup.variables.end(),
                             {{gather_variable, job.gather}, {spool_variable, spool_.files()}});
    pool_ = open_pool_here({host_name()}, setup);
    if (interruptions_ > 0) pool_->terminate();
    send(AgentReady{address});
  }

  void forward_events() {
    for (PoolEvent& event : pool_ ? pool_->take_events() : std::vector<PoolEvent>()) {
      const auto* reply = std::get_if<RankReplied>(&event);
      if (const auto* record = reply != nullptr ? std::get_if<SpooledRecord>(&reply->message) : nullptr) {
        spool_.keep_record(record->json);
        continue;
      }
      if (const auto* printed = std::get_if<RankPrinted>(&event))
        spool_.keep_output(fmt::format("[{}] {}", printed->rank, printed->line));
      if (const auto* started = std::get_if<RankStarted>(&event))
        options_.on_notice(fmt::format("worker {} started, as process {}", started->rank, started->pid));
      if (const auto* change = std::get_if<RankChanged>(&event);
          change != nullptr && has_ended(change->status))
        ended_.push_back(change->rank);
      send(std::move(event));
    }
  }

  /// False if more is left.
  bool send_files() {
    if (connection_.backlog() >= longest_backlog) return false;
    std::vector<FilePiece> pieces;
    const bool is_all = spool_.collect(pieces, longest_backlog);
    for (FilePiece& piece : pieces) send(std::move(piece));
    return is_all;
  }

  /// Only the launcher's answer says that all has arrived.
  void send_the_rest() {
    const int interruptions = interruptions_;
    for (bool is_done = false; !release_ && is_connected() && interruptions_ == interruptions;) {
      if (!is_done && send_files()) {
        is_done = true;
        send(AgentDone{});
      }
      poll(!is_done && connection_.backlog() < longest_backlog ? Seconds(0) : AgentConnection::heartbeat);
    }
  }

  /// A launcher that is stopped is silent. Should it or its host go meanwhile, the connection breaks.
  void set_paused(bool is_paused) {
    connection_.set_silence_limit(is_paused ? Deadline::longest : job_.silence_limit);
    if (!is_paused) return pause_.reset();
    pause_.emplace();
    try {
      // A client keeps the job's keys from expiring while the others are stopped.
      if (is_etcd(job_.store)) etcd();
    } catch (const Error& error) {
      options_.on_notice(error.what());
    }
  }

  /// The workers settle among themselves whether the job goes on, and the spool keeps what they write.
  void go_on_alone() {
    const std::string notice = fmt::format("lost the launcher: {}; the workers go on, and write to {}",
                                           connection_.trouble(), spool_.folder().string());
    spool_.keep_output("lockstep: " + notice);
    options_.on_notice(notice);
    while (has_workers() && ended_.empty()) poll();
    try {
      if (!ended_.empty()) record_deaths();
    } catch (const Error& error) {
      spool_.keep_output(fmt::format("lockstep: {}", error.what()));
    }
    while (has_workers()) poll();
  }

  /// In the launcher's place, for our own workers. The last agent to do so after the job's end removes its
  /// keys.
  void record_deaths() {
    // A GroupState ignores whatever follows its end.
    std::set<elastic::WorkerId> dead;
    elastic::Journal journal(etcd(), [&](const elastic::Event& event, const elastic::GroupState& /*group*/) {
      if (event.kind == elastic::Event::Kind::die) dead.insert(event.worker);
    });
    for (std::size_t next = 0; next < ended_.size(); ++next) {
      while (journal.follow(Seconds(0))) {
      }
      if (!dead.contains(ended_[next])) journal.append({elastic::Event::Kind::die, ended_[next]});
      const elastic::GroupState group = journal.view().group_state;
      const auto has_gone = [&](elastic::WorkerId id) { return dead.contains(id) || !group.is_member(id); };
      // The launcher never left the store, so the keys would wait for their lease to run out.
      if (group.has_ended() && std::ranges::all_of(group.generation().members, has_gone))
        return end_job(*etcd_);
      while (has_workers() && next + 1 == ended_.size()) poll();
    }
  }

  const std::shared_ptr<Store>& etcd() {
    if (!etcd_) etcd_ = Store::connect(job_.store, info_.token, job_.silence_limit);
    return etcd_;
  }

  const JoinInfo& info_;
  const JoinOptions& options_;
  Dialled dialled_;
  AgentConnection& connection_ = dialled_.connection;
  EventLoop loop_;
  Spool spool_;
  OpenPool job_;
  std::unique_ptr<RankPool> pool_;
  std::optional<Pause> pause_;
  std::shared_ptr<Store> etcd_;
  std::vector<int> ended_;
  Deadline next_scan_{AgentConnection::heartbeat};
  int interruptions_ = 0;
  bool is_held_ = false;
  bool is_closing_ = false;
  std::optional<DropAgent> drop_;
  std::optional<ReleaseAgent> release_;
};

}  // namespace

Outcome serve_job(const JoinInfo& info, const JoinOptions& options) {
  fill_standard_streams();
  return Agent(info, options).run();
}

void agent_worker(const AgentTask& /*task*/) {
  std::string line;
  if (!std::getline(std::cin, line) || line.empty())
    refuse("nothing came on standard input, which the launcher's template must pass on");
  const Outcome outcome = serve_job(JoinInfo::parse(line));
  if (outcome.kind != Outcome::Kind::finished) fail(ErrorCode::aborted, "{}", outcome.cause);
}

}  // namespace lockstep::launch
