// A client of PMI-1, the lines of text that Hydra and `srun --mpi=pmi2` exchange with a rank over a socket.
#pragma once

#include <map>
#include <string>

#include "lib/deadline.hpp"

namespace lockstep::detail {

/// The fields of a line such as "cmd=get_result rc=0 value=x". Words that are no field are left out.
std::map<std::string, std::string> parse_pmi_line(std::string_view line);

/// Collective. Gives every rank rank 0's word, which holds no space and no '='. It ends the rank's use of
/// PMI, since Hydra takes a rank that exits without doing so for one that has crashed.
std::string broadcast_over_pmi(int socket, int rank, const std::string& word, const Deadline& deadline);

}  // namespace lockstep::detail
