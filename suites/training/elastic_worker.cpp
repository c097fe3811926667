#include "suites/training/elastic_worker.hpp"

#include <csignal>

#include <lockstep/elastic.hpp>

#include "launch/worker.hpp"
#include "models/training/trainer/step_loop.hpp"

namespace lockstep {
namespace {

/// Runs the step loop in each generation of an ElasticGroup, and times the resets between them.
class ElasticWorker {
 public:
  ElasticWorker(const TrainingConfig& config, const OnTrainReply& send, const MakeTrainer& make)
      : send_(send),
        data_(load_training_data(config)),
        trainer_(make(config, data_, [this](std::string_view what) { note_wait(what); })),
        loop_(*trainer_, data_, send, send),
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
    const auto ending = group_.run([this](Communicator& comm) { run_generation(comm); });
    if (ending != ElasticGroup::Ending::gave_up || !group_.is_keeper()) return;
    send_(JobHalt{generation(), trainer_->state().steps});
    loop_.save_after_failure(generation());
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
  void run_generation(Communicator& comm) {
    try {
      loop_.begin_generation(comm, generation(), trainer_->connect(comm));
      if (comm.rank() == 0) {
        send_(GenerationStart{comm.method(), generation(), comm.size(), trainer_->state().steps,
                              reset_times()});
        loop_.report_last_step();
      }
      stop_.reset();
      loop_.take_steps([this] {
        note_wait({});
        group_.commit();
      });
      send_(loop_.finish());
    } catch (...) {
      if (!stop_) stop_ = {Clock::now(), waiting_since_};
      trainer_->disconnect();
      throw;
    }
    trainer_->disconnect();
  }

  [[nodiscard]] std::optional<ResetTimes> reset_times() const {
    if (reset_.generation == 1) return std::nullopt;
    const Stop stop = stop_.value_or(Stop{reset_.noticed});
    ResetTimes times{.ranks_before = reset_.ranks_before,
                     .recovery = Clock::now() - stop.waiting_since.value_or(stop.noticed),
                     .reform = reset_.formed - stop.noticed,
                     .transfer = reset_.synced - reset_.formed};
    if (stop.waiting_since) times.detect = stop.noticed - *stop.waiting_since;
    return times;
  }

  /// When this worker stopped training, and if a wait failed, when that had begun.
  struct Stop {
    Clock::time_point noticed;
    std::optional<Clock::time_point> waiting_since;
  };

  const OnTrainReply& send_;
  std::optional<Watchdog> watchdog_;
  std::optional<Clock::time_point> waiting_since_;
  std::optional<Stop> stop_;
  Reset reset_;
  Dataset data_;
  std::unique_ptr<Trainer> trainer_;
  StepLoop loop_;
  ElasticGroup group_;
};

}  // namespace

void train_elastically(const TrainingConfig& config, const OnTrainReply& send, const MakeTrainer& make) {
  ElasticWorker(config, send, make).run();
}

}  // namespace lockstep
