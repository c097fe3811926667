// What the workers of a training job are told, and what they send back.
#pragma once

#include <variant>

#include <lockstep/error.hpp>

#include "lib/deadline.hpp"
#include "models/training/config.hpp"
#include "models/training/events.hpp"

namespace lockstep {

/// How long a job took to go on after a failure, and the parts of that which are known.
struct ResetTimes {
  int ranks_before = 0;
  Seconds recovery{0};
  std::optional<Seconds> detect;
  Seconds reform{0};
  std::optional<Seconds> transfer;
};

/// From rank 0, before a generation's first step.
struct GenerationStart {
  std::string method;
  std::int64_t generation = 0;
  int ranks = 0;
  /// Those that the state holds.
  std::int64_t steps = 0;
  /// If the workers re-formed in place.
  std::optional<ResetTimes> reset;
};

/// From the worker that saves a job that cannot go on.
struct JobHalt {
  std::int64_t generation = 0;
  std::int64_t steps = 0;
};

/// A failure that no reset or restart would mend.
struct FatalError {
  ErrorCode code = ErrorCode::aborted;
  std::string message;
};

struct TrainTask {
  static constexpr std::string_view name = "train";
  using Reply = std::variant<GenerationStart, StepMade, CheckpointWrite, RankSummary, JobHalt, FatalError>;
  TrainingConfig config;
};

using OnTrainReply = std::function<void(const TrainTask::Reply&)>;

}  // namespace lockstep
