#include "launch/pools/remote_pool.hpp"

#include "launch/messages/encoding.hpp"
#include "lib/fail.hpp"
#include "lib/overloaded.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

constexpr std::size_t longest_ssh_line = 4096;
/// More than a socket takes at once, so that one with room again wakes the launcher.
constexpr std::size_t scatter_block = std::size_t{8} << 20;
constexpr Seconds time_for_ssh_to_exit{2};

/// The name by which a person knows the command: "srun" for `env -u NAME srun`.
std::string program_of(const std::vector<std::string>& command) {
  std::size_t at = 0;
  while (command.front() == "env" && at + 3 < command.size() && command[at + 1] == "-u") at += 2;
  const std::string& path = command[at == 0 ? 0 : at + 1];
  return path.substr(path.rfind('/') + 1);
}

}  // namespace

void RemotePool::start_agent(const std::vector<std::string>& command, const std::string& join_info,
                             bool outlives_us) {
  program_ = program_of(command);
  // It is far shorter than what a pipe holds.
  const Pipe input = Pipe::open();
  if (!write_fully(input.writer.get(), join_info)) fail_system("write an agent's input");
  output_.emplace(LineSplitter(longest_ssh_line, [this](std::string_view line, bool) { note_output(line); }));
  process_.emplace(Process::Setup{.command = command,
                                  .input = input.reader.get(),
                                  .output = output_->writer(),
                                  .errors = output_->writer(),
                                  .cleans_up = true,
                                  .outlives_us = outlives_us});
}

// Before the agent comes it is a banner, or else the reason why none will.
void RemotePool::note_output(std::string_view line) {
  line = trim(line);
  if (line.empty() || state_ >= State::closed) return;
  if (connection_) return report(ToolPrinted{host_.name, std::string(line)});
  // The agent's own word says more than what srun adds to it, and srun's last line only repeats the status.
  const bool is_status = line.starts_with("srun: ") && line.find(": Exited with ") != std::string_view::npos;
  if (!is_status && !last_line_.starts_with("lockstep: ")) last_line_ = line;
}

void RemotePool::attach(AgentConnection connection, const AgentHello& hello, OpenPool job,
                        const std::vector<std::string>& scatter) {
  hello_ = hello;
  identity_ = hello.identity;
  job_ = std::move(job);
  for (const std::string& file : scatter)
    scatter_.insert(std::filesystem::path(file).lexically_proximate(job_.gather));
  files_.emplace(job_.gather);
  connection_ = std::move(connection);
  connection_->set_silence_limit(job_.silence_limit);
}

void RemotePool::send_job() {
  if (!files_ || state_ != State::opening || connection_->backlog() > scatter_block) return;
  std::vector<FilePiece> pieces;
  const bool is_all = files_->collect(scatter_, pieces, scatter_block);
  for (FilePiece& piece : pieces) send(std::move(piece));
  start_deadline_ = Deadline(Seconds(start_deadline_.seconds()));
  if (!is_all) return;
  send(job_);
  files_.reset();
}

void RemotePool::send(const LauncherMessage& message) {
  if (connection_) connection_->send(encode(message));
}

void RemotePool::start(const StartRanks& ranks) {
  send(ranks);
  add_running(ranks);
  has_started_ = true;
}

void RemotePool::hold_output(bool is_held) {
  if (connection_ && std::exchange(is_held_, is_held) != is_held) send(HoldOutput{is_held});
}

pid_t RemotePool::forward_pause(bool is_paused) {
  send(SetPaused{is_paused});
  if (connection_) connection_->flush();
  return has_process() ? process_->pid() : 0;
}

void RemotePool::close(const std::string& cause) {
  if (state_ >= State::closing) return;
  if (!connection_) {
    if (process_) process_->signal(SIGTERM);
    return disconnect(State::closed);
  }
  // An agent that we started has nobody to tell.
  if (hello_.ticket < 0) cause_ = cause;
  send(ClosePool{});
  state_ = State::closing;
}

void RemotePool::fail(const std::string& why) {
  if (state_ >= State::closed) return;
  loss_ = (has_started_ ? "was lost: " : "never started: ") + why;
  const bool may_live_on = has_started_ && job_.outlives_launcher && !connection_->trouble().empty();
  if (has_started_ && (may_live_on || !job_.gather.empty()))
    loss_ += fmt::format(" (its own results are in {})", hello_.spool);
  send(DropAgent{why});
  if (process_ && !may_live_on) process_->signal(SIGTERM);
  disconnect(State::lost);
  report(PoolLost{loss_, may_live_on});
}

void RemotePool::disconnect(State state) {
  if (connection_) connection_->exchange();
  connection_.reset();
  files_.reset();
  state_ = state;
  exit_deadline_ = Deadline(time_for_ssh_to_exit);
}

void RemotePool::add_descriptors(std::vector<pollfd>& descriptors) const {
  if (output_) descriptors.push_back(output_->descriptor());
  if (connection_) descriptors.push_back(connection_->descriptor());
}

void RemotePool::handle_events(const Wakeup& wakeup) {
  if (process_) process_->note(wakeup.children);
  const bool has_ended = process_ && process_->status();
  const int status = has_ended ? process_->status().value_or(0) : 0;
  if (output_) has_ended ? output_->finish() : void(output_->read_some());
  if (connection_) {
    send_job();
    for (const std::string& message : connection_->exchange()) {
      if (connection_) handle(decode<AgentMessage>(message));
    }
  }
  if (connection_ && !connection_->trouble().empty()) fail(connection_->trouble());
  const std::string last_line = last_line_.empty() ? "" : ": " + last_line_;
  // A command that exits with 0 may have left the agent running.
  if (awaits_agent() && status != 0)
    fail(fmt::format("{} {}{}", program_, describe_ending(status), last_line));
  if (state_ == State::opening && start_deadline_.passed())
    fail(fmt::format("no agent answered within {:g} s{}", start_deadline_.seconds(), last_line));
  if (state_ >= State::closed && has_ended) output_.reset();
}

void RemotePool::handle(AgentMessage message) {
  std::visit(Overloaded{[this](const AgentReady& ready) {
                          address_ = ready.address;
                          if (state_ == State::opening) state_ = State::ready;
                        },
                        [this](PoolEvent& event) {
                          if (const auto* lost = std::get_if<PoolLost>(&event)) return fail(lost->cause);
                          if (auto* printed = std::get_if<ToolPrinted>(&event))
                            printed->tool += " on " + host_.name;
                          report(std::move(event));
                        },
                        [this](const FilePiece& piece) { write_piece(job_.gather, piece, ticket_); },
                        [this](AgentLeaving) { is_leaving_ = true; },
                        [this](AgentDone) {
                          send(ReleaseAgent{cause_});
                          disconnect(State::closed);
                        }},
             message);
}

}  // namespace lockstep::launch
