// What is settled before a training job starts; see training_job.hpp.

#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"
#include "models/nn/weights_file.hpp"
#include "models/training/checkpoints/snapshot.hpp"
#include "models/training/trainer/trainer.hpp"
#include "suites/training/training_job.hpp"

namespace lockstep {

std::string default_data() {
  const std::string debian = "/usr/share/datasets/fashion-mnist";
  std::error_code error;
  return std::filesystem::is_directory(debian, error) ? debian : std::string(TrainingConfig::synthetic);
}

void check_training(const TrainingConfig& config, int ranks, const Checkpoint* resumed) {
  check_config(config);
  const std::uint64_t available = available_memory();
  const Dataset data = load_training_data(config);
  NetworkOptions options = network_options(config, data);
  const Footprint footprint = [&] {
    try {
      return footprint_of(options);
    } catch (const Error& error) {
      fail(error.code(), "cannot train on '{}': {}", config.data, error.what());
    }
  }();
  // The weights, a pass's gradient, the sums and the optimizer's state, at the least.
  const std::uint64_t each = 4 * footprint.parameter_bytes + options.max_samples * footprint.sample_bytes +
                             data.train.pixels.size() + data.test.pixels.size();
  if (each > available / ranks) {
    refuse(
        "{} ranks need at least {} each for {} and its data, and {} is free; use fewer --ranks or a smaller "
        "--micro-batch",
        ranks, format_size(each), config.model, format_size(available));
  }
  options.max_samples = 1;
  if (resumed != nullptr) {
    check_continuation(*resumed, config, data);
    TrainingState state{Network(options), Optimizer(config.optimizer, 0)};
    state.optimizer = Optimizer(config.optimizer, state.network.parameters().size());
    restore(state, *resumed);
  } else if (!config.init.empty()) {
    Network network(options);
    load_weights(network, config.init);
  }
}

bool has_spare_cores(int ranks) { return ranks > 1 && usable_cores() >= 2 * ranks; }

}  // namespace lockstep
