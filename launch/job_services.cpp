#include "launch/job_services.hpp"

#include <unistd.h>

#include "collectives/engines/engine.hpp"
#include "collectives/stores/etcd.hpp"
#include "launch/process/pinning.hpp"
#include "lib/text.hpp"
#include "lib/token.hpp"

namespace lockstep::launch {

Venue::Venue(const Job& job, bool on_plugin)
    : job_(job),
      rank_variable_(on_plugin ? "LOCKSTEP_PLUGIN_RANK" : "LOCKSTEP_RANK"),
      cpus_(job.pin ? share_out_cpus(job.ranks) : std::vector<std::vector<int>>()),
      token_(random_token()),
      reach_(Reach::of(job)),
      store_(job.cluster.store.empty()
                 ? Store::serve(reach_.listen.text(), token_)
                 : Store::connect(job.cluster.store, token_, job.options.timeout.value_or(default_timeout))),
      board_(job.elastic ? max_ranks : job.ranks),
      streams_(job, console_) {
  if (job.on_store) job.on_store(store_);
}

Venue::~Venue() {
  if (!keeps_store_) end_job(*store_);
}

std::string Venue::store_address(const std::string& our_address) const {
  if (!job_.cluster.store.empty()) return job_.cluster.store;
  const Endpoint host = our_address.empty() ? reach_.addresses.front() : Endpoint::resolve(our_address, 0);
  return host.with_port(Endpoint::parse(store_->address()).port()).text();
}

Variables Venue::shared_variables(const std::string& our_address) const {
  Variables variables = variables_of(job_.options);
  variables.insert(variables.end(), {{"LOCKSTEP_SIZE", std::to_string(job_.ranks)},
                                     {"LOCKSTEP_STORE", store_address(our_address)},
                                     {"LOCKSTEP_TOKEN", token_}});
  variables.insert(variables.end(), job_.variables.begin(), job_.variables.end());
  return variables;
}

Process::Setup Venue::seat(int rank, std::int64_t number, const Variables& shared) {
  const Streams::OfRank& streams = streams_.open(static_cast<int>(number));
  Process::Setup setup{job_.command, shared, -1, streams.output.writer(), streams.errors.writer()};
  setup.variables.insert(setup.variables.end(), {{rank_variable_, std::to_string(number)},
                                                 {records_variable, path_of(streams.records.writer())},
                                                 {board_variable, board_.address(rank)}});
  // Reading a terminal from outside its foreground group would stop the rank.
  if (number == 0 && job_.pass_input && isatty(STDIN_FILENO) == 0) setup.input = STDIN_FILENO;
  if (rank < std::ssize(cpus_)) setup.cpus = cpus_[rank];
  return setup;
}

void Venue::say(const std::string& line) {
  const std::string shown = printable(line);
  job_.on_line ? job_.on_line(-1, true, shown) : console_.print(STDERR_FILENO, "lockstep", shown);
}

int Venue::flush(Signals& signals, Seconds span) {
  streams_.finish();
  console_.advance();
  for (const Deadline deadline(span);; streams_.move({signals.interest()}, deadline.left())) {
    const int number = signals.take();
    if (number != 0 || console_.empty() || deadline.passed()) return number;
  }
}

}  // namespace lockstep::launch
