#include "launch/pools/local_pool.hpp"

#include <unistd.h>

#include "launch/messages/encoding.hpp"
#include "launch/process/pinning.hpp"

namespace lockstep::launch {
namespace {

/// A longer line is passed on in pieces.
constexpr std::size_t longest_line = std::size_t{16} << 20;

}  // namespace

Process::Setup LocalPool::prepare(const StartRanks& ranks, int index) {
  const int rank = ranks.first_rank + index;
  const int slot = ranks.first_slot + index;
  allow_descriptors(ranks.slots);
  const auto text_pipe = [&](bool is_error, bool is_terminal) {
    const auto print = [this, rank, is_error](std::string_view line, bool) {
      report(RankPrinted{rank, is_error, std::string(line)});
    };
    return LinePipe({longest_line, print}, is_terminal);
  };
  // A rank that died while it replied leaves half a line.
  const auto reply = [this, rank, where = fmt::format("what rank {} wrote to {}", rank, replies_variable)](
                         std::string_view line, bool whole) {
    if (whole) report(RankReplied{rank, decode_text<WorkerMessage>(line, where)});
  };
  Rank fresh{slot, text_pipe(false, setup_.output_is_terminal), text_pipe(true, setup_.errors_are_terminal),
             LinePipe({longest_reply, reply})};
  const Rank& pipes = ranks_.insert_or_assign(rank, std::move(fresh)).first->second;

  Process::Setup process{setup_.command, setup_.variables, -1, pipes.output.writer(), pipes.errors.writer()};
  process.variables.insert(process.variables.end(), {{setup_.rank_variable, std::to_string(rank)},
                                                     {replies_variable, path_of(pipes.replies.writer())},
                                                     {positions_variable, positions_.address(slot)}});
  if (!ranks.address.empty()) process.variables.emplace_back("LOCKSTEP_ADDRESS", ranks.address);
  if (rank == 0 && setup_.pass_input) process.input = STDIN_FILENO;
  if (setup_.pin) {
    if (const auto cpus = share_out_cpus(ranks.slots); !cpus.empty()) process.cpus = cpus.at(slot);
  }
  return process;
}

void LocalPool::start(const StartRanks& ranks) {
  for (int index = 0; index < ranks.count; ++index) {
    Process::Setup process = prepare(ranks, index);
    process.variables.insert(process.variables.begin(), setup_.inherited.begin(), setup_.inherited.end());
    const int number = ranks.first_rank + index;
    Rank& rank = ranks_.at(number);
    const pid_t pid = rank.process.emplace(process).pid();
    by_pid_[pid] = number;
    // This halves the descriptors that a rank takes.
    rank.output.close_writer();
    rank.errors.close_writer();
    rank.replies.join_ends();
    report(RankStarted{number, pid});
  }
  add_running(ranks);
  if (is_terminated_) terminate();
}

void LocalPool::signal(int rank, int number) {
  if (running_.contains(rank)) ranks_.at(rank).process->signal(number);
}

void LocalPool::terminate() {
  is_terminated_ = true;
  for (const int rank : running_) signal(rank, SIGTERM);
}

void LocalPool::close(const std::string& /*cause*/) {
  while (!ranks_.empty()) {
    report_position(ranks_.begin()->first);
    release(ranks_.begin()->first);
  }
  running_.clear();
  state_ = State::closed;
}

void LocalPool::add_descriptors(std::vector<pollfd>& descriptors) const {
  for (const auto& [number, rank] : ranks_) {
    if (!is_held_)
      descriptors.insert(descriptors.end(), {rank.output.descriptor(), rank.errors.descriptor()});
    descriptors.push_back(rank.replies.descriptor());
  }
}

void LocalPool::handle_events(const Wakeup& wakeup) {
  for (auto& [number, rank] : ranks_) {
    for (LinePipe* pipe : {&rank.output, &rank.errors, &rank.replies}) {
      if (wakeup.events_of(pipe->descriptor().fd) != 0) pipe->read_some();
    }
  }
  for (const auto [pid, status] : wakeup.children) {
    if (!by_pid_.contains(pid)) continue;
    note({by_pid_.at(pid), status});
    if (has_ended(status)) by_pid_.erase(pid);
  }
}

// What a rank left running, such as a `tee`, may print until the job ends. An elastic job has no end to the
// number of its workers, so it cannot afford that.
void LocalPool::note(const RankChanged& change) {
  if (!ranks_.contains(change.rank)) return;
  report_position(change.rank);
  if (has_ended(change.status)) {
    // All that it wrote is reported before its end.
    Rank& rank = ranks_.at(change.rank);
    for (LinePipe* pipe : {&rank.output, &rank.errors, &rank.replies}) pipe->drain();
    if (setup_.is_elastic) release(change.rank);
  }
  report(change);
}

void LocalPool::report_position(int rank) {
  const PositionEntry& entry = positions_.entry(ranks_.at(rank).slot);
  report(RankLocated{rank, entry.read(), entry.stuck_for});
}

void LocalPool::release(int rank) {
  Rank& gone = ranks_.at(rank);
  gone.process.reset();
  for (LinePipe* pipe : {&gone.output, &gone.errors, &gone.replies}) pipe->finish();
  ranks_.erase(rank);
}

}  // namespace lockstep::launch
