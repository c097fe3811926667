#include "collectives/launch/streams.hpp"

#include <unistd.h>

#include "collectives/engines/plugin/facts.hpp"
#include "collectives/launch/worker.hpp"

namespace lockstep::launch {
namespace {

/// A longer line is passed on in pieces.
constexpr std::size_t longest_line = std::size_t{16} << 20;

Inlet text_inlet(const Job& job, Console& console, int rank, int fd) {
  const auto pass_on = [&job, &console, rank, fd, label = std::to_string(rank)](std::string_view line, bool) {
    job.on_line ? job.on_line(rank, fd == STDERR_FILENO, line) : console.print(fd, label, line);
  };
  return Inlet({longest_line, pass_on}, !job.on_line && isatty(fd) != 0);
}

Inlet record_inlet(const Job& job, int rank) {
  // A rank that died within report() leaves half a record.
  const auto pass_on = [&job, rank](std::string_view line, bool whole) {
    if (!whole || !job.on_record) return;
    const Record record = Record::parse(line);
    if (!gather_facts(record)) job.on_record(rank, record);
  };
  return Inlet({longest_record, pass_on});
}

}  // namespace

Streams::Streams(const Job& job, Console& console) : console_(&console) {
  for (int rank = 0; rank < job.ranks; ++rank) {
    ranks_.push_back({text_inlet(job, console, rank, STDOUT_FILENO),
                      text_inlet(job, console, rank, STDERR_FILENO), record_inlet(job, rank)});
  }
}

void Streams::move(std::vector<pollfd> others, Seconds span) {
  std::vector<Inlet*> inlets;
  for (OfRank& rank : ranks_) {
    if (!console_->full()) inlets.insert(inlets.end(), {&rank.output, &rank.errors});
    inlets.push_back(&rank.records);
  }
  others.push_back(console_->interest());
  const std::size_t first = others.size();
  for (const Inlet* inlet : inlets) others.push_back(inlet->interest());
  poll_for(others, span);
  for (std::size_t i = 0; i < inlets.size(); ++i) {
    if (others[first + i].revents != 0) inlets[i]->read_some();
  }
  console_->advance();
}

void Streams::finish() {
  for (OfRank& rank : ranks_) {
    for (Inlet* inlet : {&rank.output, &rank.errors, &rank.records}) inlet->finish();
  }
}

}  // namespace lockstep::launch
