#include "launch/streams.hpp"

#include <unistd.h>

#include "collectives/engines/plugin/facts.hpp"
#include "launch/worker.hpp"
#include "lib/sealing.hpp"

namespace lockstep::launch {
namespace {

/// A longer line is passed on in pieces.
constexpr std::size_t longest_line = std::size_t{16} << 20;

Streams::Sinks sinks_of(const Job& job, Console& console) {
  const auto print = [&console](int rank, bool is_error, std::string_view line) {
    console.print(is_error ? STDERR_FILENO : STDOUT_FILENO, std::to_string(rank), line);
  };
  const auto hand_on = [&job](int rank, std::string_view json) {
    if (!json.starts_with('{')) return job.on_reply(rank, from_base64(json).value());
    if (!job.on_record && !job.on_reply) return;
    const Record record = Record::parse(json);
    if (!gather_facts(record) && job.on_record) job.on_record(rank, record);
  };
  if (job.on_line) return {job.on_line, hand_on};
  return {print, hand_on, isatty(STDOUT_FILENO) != 0, isatty(STDERR_FILENO) != 0};
}

}  // namespace

Streams::Streams(const Job& job, Console& console) : Streams(sinks_of(job, console), console) {}

const Streams::OfRank& Streams::open(int rank) {
  const auto text_inlet = [&](bool is_error, bool is_seen) {
    const auto pass_on = [this, rank, is_error](std::string_view line, bool) {
      sinks.line(rank, is_error, line);
    };
    return Inlet({longest_line, pass_on}, is_seen);
  };
  // A rank that died within report() leaves half a record.
  const auto pass_record = [this, rank](std::string_view line, bool whole) {
    if (whole) sinks.record(rank, line);
  };
  OfRank streams{text_inlet(false, sinks.output_is_seen), text_inlet(true, sinks.errors_are_seen),
                 Inlet({longest_record, pass_record})};
  return ranks_.insert_or_assign(rank, std::move(streams)).first->second;
}

void Streams::move(std::vector<pollfd> others, Seconds span) {
  std::vector<Inlet*> inlets;
  for (auto& [rank, streams] : ranks_) {
    if (!console_->full() && !is_held_) inlets.insert(inlets.end(), {&streams.output, &streams.errors});
    inlets.push_back(&streams.records);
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

void Streams::trim(int rank) {
  OfRank& streams = ranks_.at(rank);
  streams.output.close_writer();
  streams.errors.close_writer();
  streams.records.join_ends();
}

void Streams::close(int rank) {
  OfRank& streams = ranks_.at(rank);
  for (Inlet* inlet : {&streams.output, &streams.errors, &streams.records}) inlet->finish();
  ranks_.erase(rank);
}

void Streams::finish() {
  while (!ranks_.empty()) close(ranks_.begin()->first);
}

}  // namespace lockstep::launch
