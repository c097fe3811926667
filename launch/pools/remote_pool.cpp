#include "launch/pools/remote_pool.hpp"

#include <unistd.h>

#include "launch/cause.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

constexpr std::size_t longest_host_remark = 4096;
/// More than a socket takes at once, so that one with room again wakes the launcher.
constexpr std::size_t briefing_block = std::size_t{8} << 20;

}  // namespace

AgentLink::AgentLink(HostSlots host, int ticket, const Job& job, Venue& venue, Seconds time_to_start)
    : host_(std::move(host)), ticket_(ticket), job_(job), venue_(venue), start_(time_to_start) {}

void AgentLink::summon(const std::vector<std::string>& command, const std::string& invitation) {
  program_ = command.front().substr(command.front().rfind('/') + 1);
  // It is far shorter than what a pipe holds.
  const Pipe input = Pipe::open();
  if (!write_fully(input.writer.get(), invitation)) fail_system("write an agent's invitation");
  remarks_.emplace(
      LineSplitter(longest_host_remark, [this](std::string_view line, bool) { overhear(line); }));
  process_.emplace(Process::Setup{.command = command,
                                  .input = input.reader.get(),
                                  .output = remarks_->writer(),
                                  .errors = remarks_->writer(),
                                  .cleans_up = true,
                                  .outlives_us = outlives_launcher(job_)});
}

// Before the agent comes it is a banner, or else the reason why none will.
void AgentLink::overhear(std::string_view line) {
  line = trim(line);
  if (line.empty() || is_over()) return;
  if (is_attached()) return venue_.console().print(STDERR_FILENO, host_.name, line);
  // The agent's own word says more than what srun adds to it, and srun's last line only repeats the status.
  const bool is_status = line.starts_with("srun: ") && line.find(": Exited with ") != std::string_view::npos;
  if (!is_status && !last_remark_.starts_with("lockstep: ")) last_remark_ = line;
}

void AgentLink::attach(Channel channel, const Record& hello) {
  channel_ = std::move(channel);
  has_come_by_itself_ = hello.integer("ticket") < 0;
  spool_ = hello.text("spool");
  identity_ = hello.text("identity");
  is_on_this_host_ = identity_ == host_identity();
}

void AgentLink::go_on_briefing() {
  if (!orders_ || state_ != State::awaited || channel_->backlog() > briefing_block) return;
  std::set<std::string> names;
  for (const std::string& file : job_.scatter)
    names.insert(std::filesystem::path(file).lexically_proximate(job_.gather));
  if (!outbox_) outbox_.emplace(job_.gather);
  std::vector<Message> messages;
  if (outbox_->collect(names, messages, briefing_block)) {
    messages.push_back(std::move(*orders_));
    orders_.reset();
    outbox_.reset();
  }
  for (const Message& message : messages) send(message);
  start_ = Deadline(Seconds(start_.seconds()));
}

void AgentLink::send(const Message& message) {
  if (!channel_) return;
  channel_->send(message.head, message.body);
}

void AgentLink::start(int rank, int place, int places, const std::string& address) {
  Record order = Record("start").set("rank", rank).set("place", place).set("places", places);
  send({address.empty() ? order : order.set("address", address)});
  has_started_ = true;
}

void AgentLink::signal(int rank, int number) {
  send({Record("signal").set("rank", rank).set("number", number)});
}

pid_t AgentLink::tell_of_pause(bool is_paused) {
  send({Record("pause").set("on", is_paused)});
  if (channel_) channel_->flush();
  return has_process() ? process_->pid() : 0;
}

void AgentLink::dismiss(std::string cause) {
  if (state_ >= State::dismissed) return;
  if (!is_attached()) {
    if (has_process()) process_->signal(SIGTERM);
    return close(State::gone);
  }
  // An agent that we started has nobody to tell.
  if (has_come_by_itself_) cause_ = std::move(cause);
  send({Record("dismiss")});
  state_ = State::dismissed;
}

void AgentLink::fail(const std::string& why) {
  if (is_over()) return;
  failure_ = {host_.name, (has_started_ ? "was lost: " : "never started: ") + why};
  may_live_on_ = has_started_ && outlives_launcher(job_) && !channel_->trouble().empty();
  if (has_started_ && (may_live_on_ || !job_.gather.empty()))
    failure_.what += fmt::format(" (its own results are in {})", spool_);
  if (channel_) {
    send({Record("refusal").set("cause", why)});
    channel_->exchange();
  }
  if (has_process() && !may_live_on_) process_->signal(SIGTERM);
  close(State::failed);
}

void AgentLink::close(State state) {
  state_ = state;
  channel_.reset();
  outbox_.reset();
}

void AgentLink::add_interests(std::vector<pollfd>& interests) const {
  if (remarks_) interests.push_back(remarks_->interest());
  if (channel_) interests.push_back(channel_->interest());
}

void AgentLink::note(const ChildChange& change) {
  if (has_process() && change.pid == process_->pid() && has_ended(change.status)) status_ = change.status;
}

void AgentLink::advance(std::vector<RankChange>& changes) {
  if (remarks_) remarks_->read_some();
  if (remarks_ && status_) remarks_->finish();
  if (channel_) {
    go_on_briefing();
    const bool is_full = venue_.console().full();
    if (std::exchange(is_held_, is_full) != is_full) send({Record("hold").set("on", is_full)});
    for (const Message& message : channel_->exchange()) {
      if (!is_over()) hear(message, changes);
    }
  }
  if (channel_ && !channel_->trouble().empty()) fail(std::string(channel_->trouble()));
  const std::string remark = last_remark_.empty() ? "" : ": " + last_remark_;
  // A command that exits with 0 may have left the agent running.
  if (state_ == State::awaited && !is_attached() && status_.value_or(0) != 0)
    fail(fmt::format("{} {}{}", program_, describe_ending(status_.value_or(0)), remark));
  if (state_ == State::awaited && start_.passed())
    fail(fmt::format("no agent answered within {:g} s{}", start_.seconds(), remark));
  if (is_over() && status_) remarks_.reset();
}

void AgentLink::hear(const Message& message, std::vector<RankChange>& changes) {
  const Record& head = message.head;
  const std::string kind = head.kind();
  const int rank = head.has("rank") ? static_cast<int>(head.integer("rank")) : -1;
  if (kind == "line") {
    venue_.streams().sinks.line(rank, head.flag("error"), message.body);
  } else if (kind == "record") {
    venue_.streams().sinks.record(rank, message.body);
  } else if (kind == "file") {
    gather(job_.gather, message, ticket_);
  } else if (kind == "changed") {
    changes.push_back({rank, static_cast<int>(head.integer("status"))});
  } else if (kind == "position" && !job_.elastic && rank >= 0 && rank < job_.ranks) {
    venue_.board().slot(rank).write(message.body);
    venue_.board().slot(rank).stuck_for = head.number("stuck_for");
  } else if (kind == "ready" && state_ == State::awaited) {
    state_ = State::ready;
    if (head.has("address")) address_ = head.text("address");
  } else if (kind == "remark" || kind == "call" || kind == "seated" || kind == "collapsed") {
    vendor_news_.push_back(message);
  } else if (kind == "refused") {
    fail(head.text("reason"));
  } else if (kind == "leaving") {
    is_leaving_ = true;
  } else if (kind == "done") {
    send({Record("farewell").set("cause", cause_)});
    channel_->exchange();
    close(State::gone);
  }
}

}  // namespace lockstep::launch
