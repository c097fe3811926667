#include "suites/training/reports.hpp"

#include "launch/worker.hpp"
#include "models/training/failure.hpp"

namespace lockstep {

Record start_record(const Communicator& comm, std::int64_t generation, std::int64_t steps) {
  Record record(start_kind);
  record.set("method", comm.method()).set("generation", generation).set("step", steps);
  return record.set("ranks_after", comm.size());
}

void report_lasting_failure(FunctionRef<void()> work) {
  const auto tell = [](const char* message, ErrorCode code) {
    report(Record(lasting_failure_kind).set("message", message).set("code", static_cast<int>(code)));
  };
  try {
    work();
  } catch (const TrainingFailure& failure) {
    tell(failure.what(), ErrorCode::aborted);
    throw;
  } catch (const Error& error) {
    const ErrorCode code = error.code();
    if (code != ErrorCode::peer_lost && code != ErrorCode::timeout && code != ErrorCode::aborted) {
      tell(error.what(), code);
    }
    throw;
  }
}

}  // namespace lockstep
