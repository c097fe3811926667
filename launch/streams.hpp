#pragma once

#include <map>

#include "launch/job.hpp"
#include "launch/process/console.hpp"
#include "launch/process/line_pipe.hpp"

namespace lockstep::launch {

/// Carries what the ranks write, output and records, to the job's callbacks or to the console.
class Streams {
 public:
  struct OfRank {
    Inlet output;
    Inlet errors;
    Inlet records;
  };
  struct Sinks {
    std::function<void(int rank, bool is_error, std::string_view line)> line;
    std::function<void(int rank, std::string_view json)> record;
    /// Whether output and errors end on a terminal.
    bool output_is_seen = false;
    bool errors_are_seen = false;
  };

  /// Both must outlive it.
  Streams(const Job& job, Console& console);
  Streams(Sinks chosen, Console& console) : sinks(std::move(chosen)), console_(&console) {}
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;

  const OfRank& open(int rank);
  /// Once the rank is our own child: halves the descriptors that it takes.
  void trim(int rank);
  /// Takes all that a rank which has gone left behind, and frees its pipes.
  void close(int rank);
  /// While it is on, ranks that print must wait. Their records still move.
  void hold(bool is_on) { is_held_ = is_on; }

  /// Waits until something can move, one of `others` is ready or the span is over, and moves what it can.
  void move(std::vector<pollfd> others, Seconds span);
  /// Takes all that is left, once the ranks have gone.
  void finish();

  /// Also for what ranks on other hosts write.
  Sinks sinks;

 private:
  Console* console_;
  std::map<int, OfRank> ranks_;
  bool is_held_ = false;
};

}  // namespace lockstep::launch
