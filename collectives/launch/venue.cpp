#include "collectives/launch/venue.hpp"

#include <unistd.h>

#include "collectives/launch/pinning.hpp"
#include "lib/token.hpp"

namespace lockstep::launch {

Venue::Venue(const Job& job, bool on_plugin)
    : job_(job),
      rank_variable_(on_plugin ? "LOCKSTEP_PLUGIN_RANK" : "LOCKSTEP_RANK"),
      cpus_(job.pin ? share_out_cpus(job.ranks) : std::vector<std::vector<int>>()),
      token_(random_token()),
      store_(Store::serve("127.0.0.1:0", token_)),
      board_(job.ranks),
      streams_(job, console_) {
  if (job.on_store) job.on_store(store_);
}

Variables Venue::shared_variables() const {
  Variables variables = variables_of(job_.options);
  variables.insert(variables.end(), {{"LOCKSTEP_SIZE", std::to_string(job_.ranks)},
                                     {"LOCKSTEP_STORE", store_->address()},
                                     {"LOCKSTEP_TOKEN", token_}});
  variables.insert(variables.end(), job_.variables.begin(), job_.variables.end());
  return variables;
}

Process::Setup Venue::seat(int rank, std::int64_t number, const Variables& shared) const {
  const Streams::OfRank& streams = streams_.of(rank);
  Process::Setup setup{job_.command, shared, -1, streams.output.writer(), streams.errors.writer()};
  setup.variables.insert(setup.variables.end(), {{rank_variable_, std::to_string(number)},
                                                 {records_variable, path_of(streams.records.writer())},
                                                 {board_variable, board_.address(rank)}});
  // Reading a terminal from outside its foreground group would stop the rank.
  if (number == 0 && job_.pass_input && isatty(STDIN_FILENO) == 0) setup.input = STDIN_FILENO;
  if (!cpus_.empty()) setup.cpus = cpus_[rank];
  return setup;
}

}  // namespace lockstep::launch
