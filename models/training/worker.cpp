#include "models/training/worker.hpp"

#include "collectives/launch/worker.hpp"
#include "models/training/course.hpp"
#include "models/training/elastic_worker.hpp"
#include "models/training/reports.hpp"
#include "models/training/run.hpp"

namespace lockstep {
namespace {

void train_with_fixed_ranks(const TrainingConfig& config) {
  const Dataset data = load_training_data(config);
  Watchdog watchdog(watchdog_timeout());
  watchdog.stand("joining the other ranks");
  Communicator comm = Communicator::from_environment();
  watchdog.rest();
  Trainer trainer(comm, config, data,
                  [&](std::string_view what) { what.empty() ? watchdog.rest() : watchdog.stand(what); });
  Course course(trainer, data, report);
  course.begin_generation(comm, config.recovery.generation, trainer.start());
  if (comm.rank() == 0) {
    report(start_record(comm, config.recovery.generation, trainer.state().steps));
    course.report_last_step();
  }
  course.take_steps([] {});
  report(course.conclude().set("rank", comm.rank()));
  watchdog.stand("leaving the other ranks");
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
