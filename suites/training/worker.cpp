#include "suites/training/worker.hpp"

#include "launch/worker.hpp"
#include "models/training/checkpoints/last_save.hpp"
#include "models/training/course.hpp"
#include "suites/training/elastic_worker.hpp"
#include "suites/training/reports.hpp"
#include "suites/training/run.hpp"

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
  std::span<const float> combine(const Round& round, StepResult& result) override {
    const std::span<const float> gradient = Trainer::combine(round, result);
    changing_.lock();
    return gradient;
  }

 private:
  StateDigests last_digests_;
  std::mutex mutex_;
  std::unique_lock<std::mutex> changing_{mutex_, std::defer_lock};
};

/// For the rank that writes checkpoints: it writes one more if it must end, or loses a peer.
void take_steps_and_save_at_last(Course& course, GuardedTrainer& trainer, Watchdog& watchdog) {
  LastSave last_save(trainer.state_mutex(), [&] {
    if (trainer.is_intact()) course.keep(trainer.config().recovery.generation);
  });
  try {
    course.take_steps([&] { trainer.release(); });
  } catch (const Error& error) {
    trainer.release();
    watchdog.disarm();
    if (error.code() != ErrorCode::mismatch) last_save.now();
    throw;
  } catch (...) {
    trainer.release();
    throw;
  }
  const std::scoped_lock lock(trainer.state_mutex());
  course.write_last_checkpoint();
}

void train_with_fixed_ranks(const TrainingConfig& config) {
  const Dataset data = load_training_data(config);
  Watchdog watchdog(watchdog_timeout());
  watchdog.set_position("joining the other ranks");
  Communicator comm = Communicator::from_environment();
  watchdog.disarm();
  GuardedTrainer trainer(comm, config, data, [&](std::string_view what) {
    what.empty() ? watchdog.disarm() : watchdog.set_position(what);
  });
  Course course(trainer, data, report);
  course.begin_generation(comm, config.recovery.generation, trainer.start());
  if (comm.rank() == 0) {
    report(start_record(comm, config.recovery.generation, trainer.state().steps));
    course.report_last_step();
  }
  if (comm.rank() == 0 && !config.recovery.checkpoints.empty()) {
    take_steps_and_save_at_last(course, trainer, watchdog);
  } else {
    course.take_steps([&] { trainer.release(); });
  }
  report(course.conclude().set("rank", comm.rank()));
  watchdog.set_position("leaving the other ranks");
}

}  // namespace

Record train_to_end(Trainer& trainer, Communicator& comm, const Dataset& data, const RecordSink& sink) {
  Course course(trainer, data, sink);
  course.begin_generation(comm, trainer.config().recovery.generation, trainer.start());
  course.take_steps([] {});
  return course.conclude();
}

void train_worker(const Record& task) {
  const TrainingConfig config = training_config_from(task);
  if (!config.recovery.in_place) return report_lasting_failure([&] { train_with_fixed_ranks(config); });
  train_elastically(config, [](const TrainingConfig& settings, const Dataset& data, Trainer::OnWait on_wait) {
    return std::make_unique<Trainer>(settings, data, std::move(on_wait));
  });
}

}  // namespace lockstep
