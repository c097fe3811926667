#pragma once

#include "collectives/launch/console.hpp"
#include "collectives/launch/job.hpp"
#include "collectives/launch/lines.hpp"

namespace lockstep::launch {

/// Carries what the ranks write, output and records, to the job's callbacks or to the console.
class Streams {
 public:
  struct OfRank {
    Inlet output;
    Inlet errors;
    Inlet records;
  };

  /// Both must outlive it.
  Streams(const Job& job, Console& console);

  [[nodiscard]] const OfRank& of(int rank) const { return ranks_[rank]; }

  /// Waits until something can move, one of `others` is ready or the span is over, and moves what it can.
  void move(std::vector<pollfd> others, Seconds span);
  /// Takes all that is left, once the ranks have gone.
  void finish();

 private:
  Console* console_;
  std::vector<OfRank> ranks_;
};

}  // namespace lockstep::launch
