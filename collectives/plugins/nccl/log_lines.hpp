// What the lines of NCCL's log say. This needs neither NCCL nor CUDA.
#pragma once

#include <set>
#include <string>

namespace lockstep::plugins::nccl {

/// "P2P", "NET/IB" and the like for a line that tells of a connection, such as
/// "Channel 00/0 : 0[0] -> 1[1] [send] via NET/IB/0/GDRDMA". Empty for any other.
std::string transport_in(const std::string& line);

/// "Ring/LL" and the like for a line such as "4096 Bytes -> Algo 1 proto 0 time 7.3", in which NCCL
/// before 2.24 tells its choice for a call. Empty for any other.
std::string algorithm_in(const std::string& line);

/// Picks from a log at the level INFO the lines that NCCL would have printed with the user's own settings.
class LogFilter {
 public:
  /// The values of NCCL_DEBUG, which includes the levels below it, and of NCCL_DEBUG_LEVELS, which adds some.
  LogFilter(const std::string& level, const std::string& added_levels);

  [[nodiscard]] bool shows_info() const { return levels_.contains("INFO"); }
  /// Takes the lines in order, since only the first line of a message names its level.
  bool shows(const std::string& line);

 private:
  std::set<std::string> levels_;
  bool shows_message_ = false;
};

}  // namespace lockstep::plugins::nccl
