#include "bench/timing/comparison.hpp"
#include "collectives/engines/plugin/protection.hpp"

namespace lockstep::bench {
namespace {

Communicator join(Watchdog& watchdog, bool threads) {
  watchdog.set_position("starting");
  protection.repairs = false;
  return Communicator::from_environment({.threads = threads});
}

}  // namespace

Launch::Launch(const Record& task, bool threads)
    : iterations_(task.integers("iterations")),
      warmups_(task.integer("warmups")),
      launched_(Clock::duration(task.integer("launched"))),
      watchdog_(watchdog_timeout(Seconds(task.number("timeout")))),
      comm_(join(watchdog_, threads)),
      timer_(comm_, watchdog_) {
  watchdog_.set_position("making its buffers");
}

Launch::~Launch() { watchdog_.set_position("closing its communicator"); }

void Launch::run(Benchmark& benchmark, const std::string& position, std::int64_t afterwards) {
  const std::int64_t timed = iterations_.at(next_case_);
  const std::int64_t warmups = warmups_ < 0 ? std::max<std::int64_t>(timed / 10, 1) : warmups_;
  submit(timer_.measure(benchmark, {warmups, timed, afterwards}, position), position);
}

void Launch::submit(const Measurement& measurement, const std::string& position) {
  report(measurement.record().set("case", next_case_++).set("position", position));
}

}  // namespace lockstep::bench
