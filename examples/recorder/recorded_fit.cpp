// Fits a line on several ranks, and records it for the audit:
//
//   lockstep run --ranks 3 -- ./recorded_fit history && lockstep audit history
//
// With `apart` after the folder it forgets to reduce its gradient. The loss still falls, and the audit fails.
#include <array>
#include <cmath>
#include <cstdio>
#include <string_view>

#include <lockstep/lockstep.hpp>

int main(int argc, char** argv) {
  const char* folder = argc > 1 ? argv[1] : "history";
  const bool apart = argc > 2 && std::string_view(argv[2]) == "apart";
  constexpr std::size_t samples = 1000;
  constexpr double rate = 0.05;
  auto comm = lockstep::Communicator::from_environment();
  lockstep::Sampler sampler(samples, 96);
  std::array<double, 2> weights{};
  std::array<double, 2> momentum{};

  lockstep::Recorder recorder(folder, {.weights = {{"line", weights}}, .optimizer = {{"momentum", momentum}}},
                              {.rank = comm.rank(), .ranks = comm.size(), .epoch_samples = samples});

  for (std::int64_t step = 1; step <= 3 * sampler.steps_per_epoch(); ++step) {
    const auto batch = sampler.batch(step);
    std::array<double, 2> gradient{};
    for (const auto micro_batch : lockstep::Sampler::deal(batch, 8, comm.rank(), comm.size())) {
      recorder.samples(micro_batch, sampler.epoch_of(step));
      for (const std::size_t sample : micro_batch) {
        const double x = static_cast<double>(sample) / samples;
        const double error = (weights[0] * x + weights[1] - std::exp(x)) / static_cast<double>(batch.size());
        gradient[0] += error * x;
        gradient[1] += error;
      }
    }
    if (!apart) comm.all_reduce(gradient);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      momentum[i] = 0.9 * momentum[i] + gradient[i];
      weights[i] -= rate * momentum[i];
    }
    recorder.step({.ends_epoch = sampler.ends_epoch(step),
                   .gradient_norm = std::hypot(gradient[0], gradient[1]),
                   .rate = rate});
  }
  recorder.finish();

  if (!recorder.error().empty()) std::fprintf(stderr, "not recorded: %s\n", recorder.error().c_str());
  if (comm.rank() == 0) std::printf("y = %.3f x + %.3f\n", weights[0], weights[1]);
}
