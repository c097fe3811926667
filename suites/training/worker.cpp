#include "suites/training/worker.hpp"

#include <csignal>

#include <lockstep/elastic.hpp>

#include "launch/task.hpp"
#include "launch/worker.hpp"
#include "models/training/checkpoints/save_on_exit.hpp"
#include "models/training/trainer/step_loop.hpp"
#include "suites/training/records.hpp"

namespace lockstep {
namespace {

/// Holds a mutex from a step's first change to the state until the step has been recorded.
class GuardedTrainer : public Trainer {
 public:
  using Trainer::Trainer;

  StateDigests start() override { return last_digests_ = Trainer::start(); }
  StepResult step(const StepPlan& plan) override {
    StepResult result = Trainer::step(plan);
    last_digests_ = result.digests;
    return result;
  }

  /// Whether the state is as the last step left it, which after a crash it need not be.
  [[nodiscard]] bool is_intact() const {
    return digest_state(state(), /*with_optimizer=*/true).parts == last_digests_.parts;
  }

  std::mutex& state_mutex() { return mutex_; }
  void release() {
    if (changing_) changing_.unlock();
  }

 protected:
  std::span<const float> combine(const StepInfo& info, StepResult& result) override {
    const std::span<const float> gradient = Trainer::combine(info, result);
    changing_.lock();
    return gradient;
  }

 private:
  StateDigests last_digests_;
  std::mutex mutex_;
  std::unique_lock<std::mutex> changing_{mutex_, std::defer_lock};
};

/// For the rank that writes checkpoints: it writes one more if it must end, or loses a peer.
void take_steps_saving_on_exit(StepLoop& loop, GuardedTrainer& trainer, Watchdog& watchdog) {
  SaveOnExit save_on_exit(trainer.state_mutex(), [&] {
    if (trainer.is_intact()) loop.save_after_failure(trainer.config().recovery.generation);
  });
  try {
    loop.take_steps([&] { trainer.release(); });
  } catch (const Error& error) {
    trainer.release();
    watchdog.disarm();
    if (error.code() != ErrorCode::mismatch) save_on_exit.now();
    throw;
  } catch (...) {
    trainer.release();
    throw;
  }
  const std::scoped_lock lock(trainer.state_mutex());
  loop.write_last_checkpoint();
}

void train_with_fixed_ranks(const TrainingConfig& config, const OnTrainReply& send) {
  const Dataset data = load_training_data(config);
  Watchdog watchdog(watchdog_timeout());
  watchdog.set_position("joining the other ranks");
  Communicator comm = Communicator::from_environment();
  watchdog.disarm();
  GuardedTrainer trainer(comm, config, data, [&](std::string_view what) {
    what.empty() ? watchdog.disarm() : watchdog.set_position(what);
  });
  StepLoop loop(trainer, data, send, send);
  loop.begin_generation(comm, config.recovery.generation, trainer.start());
  if (comm.rank() == 0) {
    send(GenerationStart{comm.method(), config.recovery.generation, comm.size(), trainer.state().steps});
    loop.report_last_step();
  }
  if (comm.rank() == 0 && !config.recovery.checkpoints.empty()) {
    take_steps_saving_on_exit(loop, trainer, watchdog);
  } else {
    loop.take_steps([&] { trainer.release(); });
  }
  send(loop.finish());
  watchdog.set_position("leaving the other ranks");
}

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

  /// Joins the launcher's job, and returns once that has ended or this worker has left it on SIGTERM.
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

/// The task's paths are those of the launcher's host.
TrainingConfig with_spooled_paths(TrainingConfig config) {
  for (std::string* path :
       {&config.history, &config.save, &config.recovery.checkpoints, &config.recovery.resume}) {
    if (!path->empty()) *path = spooled(*path);
  }
  return config;
}

}  // namespace

void train_worker(const TrainTask& task) {
  // The job may outlive its launcher, and these are then all that says how it went.
  const Overloaded spool{
      [](const GenerationStart& start) {
        if (start.reset) spool_record(reset_record(start, *start.reset, /*restarted=*/false));
      },
      [&](const StepMade& step) { spool_record(step_record(step, task.config)); },
      [&](const CheckpointWrite& write) { spool_record(checkpoint_record(write, task.config)); },
      [&](const RankSummary& summary) { spool_record(rank_summary_record(summary, task.config)); },
      [](const auto& /*other*/) {}};
  train_rank(task, [&](const TrainTask::Reply& message) {
    std::visit(spool, message);
    reply<TrainTask>(message);
  });
}

void train_rank(const TrainTask& task, const OnTrainReply& send, const MakeTrainer& make) {
  const TrainingConfig config = with_spooled_paths(task.config);
  try {
    config.recovery.in_place ? ElasticWorker(config, send, make).run() : train_with_fixed_ranks(config, send);
  } catch (const TrainingFailure& failure) {
    send(FatalError{ErrorCode::aborted, failure.what()});
    throw;
  } catch (const Error& error) {
    const ErrorCode code = error.code();
    if (code != ErrorCode::peer_lost && code != ErrorCode::timeout && code != ErrorCode::aborted) {
      send(FatalError{code, error.what()});
    }
    throw;
  }
}

}  // namespace lockstep
