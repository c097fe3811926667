#include "launch/agent/agent.hpp"

#include <unistd.h>

#include <iostream>

#include "collectives/engines/engine.hpp"
#include "collectives/stores/etcd.hpp"
#include "launch/agent/death_recorder.hpp"
#include "launch/hosts/dial.hpp"
#include "launch/hosts/vendor_post.hpp"
#include "launch/messages/file_transfer.hpp"
#include "launch/messages/protocol.hpp"
#include "launch/process/children.hpp"
#include "launch/process/pinning.hpp"
#include "launch/process/positions.hpp"
#include "launch/process/process.hpp"
#include "launch/process/signals.hpp"
#include "launch/streams.hpp"
#include "lib/fail.hpp"
#include "lib/os/interfaces.hpp"
#include "lib/os/machine.hpp"

namespace lockstep::launch {
namespace {

/// Past this, ranks that print must wait, and files too.
constexpr std::size_t longest_backlog = std::size_t{4} << 20;

class Agent {
 public:
  Agent(const Invitation& invitation, const Offer& offer)
      : invitation_(invitation),
        connection_(dial(invitation)),
        channel_(connection_.channel),
        offer_(offer),
        streams_(
            {[this](int rank, bool is_error, std::string_view line) { relay_line(rank, is_error, line); },
             [this](int rank, std::string_view json) { relay_record(rank, json); }},
            console_) {}

  Outcome run() {
    Record hello =
        Record("hello").set("ticket", invitation_.ticket).set("name", host_name()).set("slots", offer_.slots);
    hello.set("identity", host_identity()).set("dialled", connection_.launcher.host());
    channel_.send(hello.set("spool", spool_.folder().string()));
    while (!is_dismissed_ && refusal_.empty() && interruptions_ < 2 && channel_.trouble().empty()) turn();
    pause_.reset();
    if (orders_.outlives && !is_dismissed_ && refusal_.empty() && interruptions_ < 2) go_on_alone();

    for (const auto& [rank, worker] : workers_) tell_position(rank, worker);
    vendor_.reset();
    workers_.clear();
    adoption_.end_all();
    streams_.finish();
    if (is_dismissed_) take_leave();
    if (farewell_) {
      spool_.discard();
      return {farewell_->empty() ? Outcome::Kind::finished : Outcome::Kind::failed, *farewell_};
    }
    const bool is_lost = !channel_.trouble().empty() || !refusal_.empty();
    std::string cause = is_lost ? "lost the launcher: " + channel_.trouble() : "interrupted";
    if (!refusal_.empty()) cause = refusal_;
    if (!spool_.is_empty()) cause += "; this host's results are kept in " + spool_.folder().string();
    return {is_lost ? Outcome::Kind::failed : Outcome::Kind::interrupted, cause};
  }

 private:
  struct Worker {
    int place;
    /// Empty under a vendor's launcher.
    std::optional<Process> process;
  };

  void turn() {
    streams_.hold(is_held_ || channel_.backlog() > longest_backlog);
    std::vector<pollfd> watched = vendor_ ? vendor_->interests() : std::vector<pollfd>();
    watched.insert(watched.end(), {signals_.interest(), channel_.interest()});
    streams_.move(std::move(watched), Channel::beat);
    if (signals_.take() != 0 && ++interruptions_ == 1) {
      channel_.send(Record("leaving"));
      for (const auto& [rank, worker] : workers_) signal(rank, SIGTERM);
    }
    vendor_ ? follow_vendor() : follow_children();
    if (!channel_.trouble().empty()) return;
    if (next_scan_.passed() && send_files()) next_scan_ = Deadline(Channel::beat);
    for (const Message& message : channel_.exchange()) obey(message);
  }

  /// The workers settle among themselves whether the job goes on, and the spool keeps what they write.
  void go_on_alone() {
    const std::string news = fmt::format("lost the launcher: {}; the workers go on, and write to {}",
                                         channel_.trouble(), spool_.folder().string());
    spool_.keep_output("lockstep: " + news);
    say(news);
    is_held_ = false;
    std::optional<Regent> regent;
    try {
      for (std::size_t told = 0; told < ended_.size() || (!workers_.empty() && interruptions_ < 2);) {
        if (told == ended_.size()) turn();
        if (told == ended_.size()) continue;
        if (!regent) regent.emplace(store_address(), invitation_.token, orders_.patience);
        regent->note_end(ended_[told++]);
      }
    } catch (const Error& error) {
      spool_.keep_output(fmt::format("lockstep: {}", error.what()));
    }
    while (!workers_.empty() && interruptions_ < 2) turn();
  }

  /// Only the launcher's farewell says that all has arrived.
  void take_leave() {
    for (bool has_said_so = false; !farewell_ && channel_.trouble().empty() && signals_.take() == 0;) {
      const bool is_all_sent = has_said_so || send_files();
      if (is_all_sent && !std::exchange(has_said_so, true)) channel_.send(Record("done"));
      const bool has_more = !is_all_sent && channel_.backlog() < longest_backlog;
      streams_.move({signals_.interest(), channel_.interest()}, has_more ? Seconds(0) : Channel::beat);
      for (const Message& message : channel_.exchange()) obey(message);
    }
  }

  void obey(const Message& message) {
    const Record& head = message.head;
    const std::string kind = head.kind();
    try {
      if (kind == "file") spool_.receive(message);
      if (kind == "orders") accept(Orders::from(message));
      if (kind == "start") start(head);
      if (vendor_ && (kind == "launch" || kind == "daemon")) vendor_->start(message);
    } catch (const Error& error) {
      channel_.send(Record("refused").set("reason", error.what()));
    }
    if (kind == "signal")
      signal(static_cast<int>(head.integer("rank")), static_cast<int>(head.integer("number")));
    if (kind == "hold") is_held_ = head.flag("on");
    if (kind == "pause") set_paused(head.flag("on"));
    if (kind == "news") say(head.text("text"));
    if (kind == "dismiss") is_dismissed_ = true;
    if (kind == "refusal") refusal_ = head.text("cause");
    if (kind == "farewell") farewell_ = head.text("cause");
  }

  /// A launcher that is stopped is silent. Should it or its host go meanwhile, the connection breaks.
  void set_paused(bool is_paused) {
    channel_.set_patience(is_paused ? Deadline::longest : orders_.patience);
    if (!is_paused) return pause_.reset();
    pause_.emplace();
    try {
      if (!lease_holder_ && is_etcd(store_address()))
        lease_holder_ = connect_etcd(store_address(), invitation_.token, orders_.patience);
    } catch (const Error& error) {
      say(error.what());
    }
  }

  [[nodiscard]] std::string store_address() const {
    const auto store = std::ranges::find(orders_.variables, "LOCKSTEP_STORE", &Variables::value_type::first);
    return store == orders_.variables.end() ? "" : store->second;
  }

  /// Whatever would keep a rank from starting shows here, before any host starts one.
  void accept(Orders orders) {
    orders_ = std::move(orders);
    channel_.set_patience(orders_.patience);
    streams_.sinks.output_is_seen = streams_.sinks.errors_are_seen = orders_.terminal;
    // Like mpirun, we stay where we are on a host that lacks the folder.
    [[maybe_unused]] const int ignored = chdir(orders_.folder.c_str());
    if (orders_.command.at(0) == orders_.program) orders_.command[0] = executable_path();
    require_program(orders_.command[0]);
    for (const auto& variable : orders_.defaults) {
      if (!environment_variable(variable.first.c_str())) shared_.push_back(variable);
    }
    if (orders_.has_vendor) vendor_.emplace(channel_, std::exchange(shared_, {}));
    std::string choice = offer_.address;
    for (const auto& variable : orders_.variables) {
      shared_.push_back(variable);
      if (variable.first == "LOCKSTEP_ADDRESS" && choice.empty()) choice = variable.second;
    }
    shared_.emplace_back("LOCKSTEP_TOKEN", invitation_.token);
    // A choice that names the launcher's own address means the network that it is on.
    const bool is_ours = !choice.empty() && choice != connection_.launcher.host();
    const std::string address = is_ours ? choose_address(choice) : connection_.own.host();
    shared_.emplace_back("LOCKSTEP_ADDRESS", address);
    if (!orders_.gather.empty())
      shared_.insert(shared_.end(), {{gather_variable, orders_.gather}, {spool_variable, spool_.files()}});
    channel_.send(Record("ready").set("address", address));
  }

  void start(const Record& order) {
    const auto rank = static_cast<int>(order.integer("rank"));
    const auto place = static_cast<int>(order.integer("place"));
    const auto places = static_cast<int>(order.integer("places"));
    allow_descriptors(places);
    const Streams::OfRank& streams = streams_.open(rank);
    Process::Setup setup{orders_.command, shared_, -1, streams.output.writer(), streams.errors.writer()};
    setup.variables.insert(setup.variables.end(), {{orders_.rank_variable, std::to_string(rank)},
                                                   {records_variable, path_of(streams.records.writer())},
                                                   {board_variable, board_.address(place)}});
    if (order.has("address")) setup.variables.emplace_back("LOCKSTEP_ADDRESS", order.text("address"));
    if (orders_.pin) {
      if (const auto cpus = share_out_cpus(places); !cpus.empty()) setup.cpus = cpus.at(place);
    }
    Worker worker{place};
    if (vendor_) {
      vendor_->seat(rank, std::move(setup));
    } else {
      const pid_t pid = worker.process.emplace(setup).pid();
      streams_.trim(rank);
      say(fmt::format("worker {} started, as process {}", rank, pid));
    }
    workers_.emplace(rank, std::move(worker));
    if (interruptions_ > 0) signal(rank, SIGTERM);
  }

  /// A job under a vendor's launcher is not elastic, so its only signal is the one that ends it.
  void signal(int rank, int number) {
    if (vendor_) return vendor_->terminate();
    const auto entry = workers_.find(rank);
    if (entry != workers_.end()) entry->second.process->signal(number);
  }

  void follow_children() {
    while (const auto change = next_child_change()) {
      const auto entry =
          std::ranges::find(workers_, change->pid, [](const auto& e) { return e.second.process->pid(); });
      if (entry != workers_.end()) note({entry->first, change->status});
    }
  }

  void follow_vendor() {
    try {
      for (const RankChange& change : vendor_->changes()) note(change);
      vendor_->report();
    } catch (const Error& error) {
      channel_.send(Record("refused").set("reason", error.what()));
    }
  }

  void note(const RankChange& change) {
    const int rank = change.rank;
    const auto entry = workers_.find(rank);
    if (entry == workers_.end()) return;
    tell_position(rank, entry->second);
    if (has_ended(change.status)) {
      workers_.erase(entry);
      streams_.close(rank);
      ended_.push_back(rank);
    }
    channel_.send(Record("changed").set("rank", rank).set("status", change.status));
  }

  void tell_position(int rank, const Worker& worker) {
    const Slot& slot = board_.slot(worker.place);
    channel_.send(Record("position").set("rank", rank).set("stuck_for", slot.stuck_for.load()), slot.read());
  }

  void relay_record(int rank, std::string_view json) {
    spool_.keep_record(json);
    channel_.send(Record("record").set("rank", rank), json);
  }

  void relay_line(int rank, bool is_error, std::string_view line) {
    spool_.keep_output(fmt::format("[{}] {}", rank, line));
    channel_.send(Record("line").set("rank", rank).set("error", is_error), line);
  }

  /// False if more is left.
  bool send_files() {
    if (channel_.backlog() >= longest_backlog) return false;
    std::vector<Message> messages;
    const bool is_all = spool_.collect(messages, longest_backlog);
    for (const Message& message : messages) channel_.send(message.head, message.body);
    return is_all;
  }

  void say(const std::string& sentence) const {
    if (offer_.on_news) offer_.on_news(sentence);
  }

  const Invitation& invitation_;
  Connection connection_;
  Channel& channel_;
  const Offer& offer_;
  Signals signals_;
  Adoption adoption_;
  Spool spool_;
  Board board_{max_ranks};
  Console console_;
  Streams streams_;

  Orders orders_;
  Variables shared_;
  std::map<int, Worker> workers_;
  std::optional<VendorPost> vendor_;
  std::optional<Pause> pause_;
  /// Keeps the job's keys in etcd from expiring while its other clients are stopped.
  std::shared_ptr<Store> lease_holder_;
  std::vector<int> ended_;
  Deadline next_scan_{Channel::beat};
  int interruptions_ = 0;
  bool is_held_ = false;
  bool is_dismissed_ = false;
  /// Why the job failed, or empty.
  std::optional<std::string> farewell_;
  /// Why the launcher dropped this host.
  std::string refusal_;
};

}  // namespace

Outcome attend(const Invitation& invitation, const Offer& offer) {
  fill_standard_streams();
  return Agent(invitation, offer).run();
}

}  // namespace lockstep::launch

void lockstep::run_agent(const Record& /*task*/) {
  std::string line;
  if (!std::getline(std::cin, line) || line.empty())
    refuse("nothing came on standard input, which the launcher's template must pass on");
  const Outcome outcome = launch::attend(launch::Invitation::parse(line), {});
  if (outcome.kind != Outcome::Kind::finished) fail(ErrorCode::aborted, "{}", outcome.cause);
}
