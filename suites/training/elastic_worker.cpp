#include "suites/training/elastic_worker.hpp"

#include <csignal>

#include <lockstep/elastic.hpp>

#include "launch/worker.hpp"
#include "models/training/course.hpp"
#include "suites/training/reports.hpp"
#include "suites/training/run.hpp"

namespace lockstep {
namespace {

double milliseconds(Clock::duration span) { return 1000 * Seconds(span).count(); }

class ElasticWorker {
 public:
  ElasticWorker(const TrainingConfig& config, const MakeTrainer& make)
      : data_(load_training_data(config)),
        trainer_(make(config, data_, [this](std::string_view what) { note_wait(what); })),
        course_(*trainer_, data_, report),
        group_(ElasticGroup::from_environment(
            {.commit_interval = config.recovery.commit_interval, .leave_on_sigterm = true})) {
    for (const StatePart& part : trainer_->shared_state()) group_.add(part.name, part.memory);
    group_.on_reset([this](Communicator& /*comm*/, const Reset& reset) { reset_ = reset; });
  }

  void run() {
    // Twice as long, since the peers of a frozen worker must outlast it to find it out.
    watchdog_.emplace(2 * watchdog_timeout());
    watchdog_->disarm();
    // The group puts this back when it has run, and a keeper must then be left to save.
    std::signal(SIGTERM, SIG_IGN);
    const auto ending = group_.run([this](Communicator& comm) { live_through(comm); });
    if (ending != ElasticGroup::Ending::gave_up || !group_.is_keeper()) return;
    report(Record(halt_kind).set("generation", generation()).set("step", trainer_->state().steps));
    course_.keep(generation());
  }

 private:
  [[nodiscard]] std::int64_t generation() const {
    return trainer_->config().recovery.generation + group_.generation();
  }

  void note_wait(std::string_view what) {
    if (watchdog_) what.empty() ? watchdog_->disarm() : watchdog_->set_position(what);
    waiting_since_ = what.empty() ? std::nullopt : std::optional(Clock::now());
  }

  // Saving is part of the body, so that a death before it has ended brings another rank 0 here.
  void live_through(Communicator& comm) {
    try {
      course_.begin_generation(comm, generation(), trainer_->connect(comm));
      if (comm.rank() == 0) {
        report(describe_reset(comm));
        course_.report_last_step();
      }
      stop_.reset();
      course_.take_steps([this] {
        note_wait({});
        group_.commit();
      });
      report(course_.conclude().set("rank", comm.rank()));
    } catch (...) {
      if (!stop_) stop_ = {Clock::now(), waiting_since_};
      trainer_->disconnect();
      throw;
    }
    trainer_->disconnect();
  }

  [[nodiscard]] Record describe_reset(const Communicator& comm) const {
    Record record = start_record(comm, generation(), trainer_->state().steps);
    if (reset_.generation == 1) return record;
    const Stop stop = stop_.value_or(Stop{reset_.noticed});
    record.set("ranks_before", reset_.ranks_before).set("recovery", "in_place");
    record.set("recovery_ms", milliseconds(Clock::now() - stop.waiting_since.value_or(stop.noticed)));
    if (stop.waiting_since) record.set("detect_ms", milliseconds(stop.noticed - *stop.waiting_since));
    record.set("reform_ms", milliseconds(reset_.formed - stop.noticed));
    return record.set("transfer_ms", milliseconds(reset_.synced - reset_.formed));
  }

  /// When this worker stopped training, and if a wait failed, when that had begun.
  struct Stop {
    Clock::time_point noticed;
    std::optional<Clock::time_point> waiting_since;
  };

  std::optional<Watchdog> watchdog_;
  std::optional<Clock::time_point> waiting_since_;
  std::optional<Stop> stop_;
  Reset reset_;
  Dataset data_;
  std::unique_ptr<Trainer> trainer_;
  Course course_;
  ElasticGroup group_;
};

}  // namespace

void train_elastically(const TrainingConfig& config, const MakeTrainer& make) {
  report_lasting_failure([&] { ElasticWorker(config, make).run(); });
}

}  // namespace lockstep
