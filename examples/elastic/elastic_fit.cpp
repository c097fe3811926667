// Fits a line while workers come and go. Whichever of them you kill, it prints the same bits:
//
//   lockstep run --ranks 4 --min-ranks 1 --replace -- ./elastic_fit
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <lockstep/lockstep.hpp>

int main(int argc, char** argv) {
  const long steps = argc > 1 ? std::atol(argv[1]) : 1'000'000;
  constexpr std::size_t samples = 10'000;
  constexpr double fixed_point = 0x1p32;
  lockstep::Sampler sampler(samples, 96);
  std::array<double, 2> weights{};
  std::array<double, 2> momentum{};

  auto group = lockstep::ElasticGroup::from_environment({.leave_on_sigterm = true});
  group.add("weights", weights);
  group.add("momentum", momentum);

  const auto ending = group.run([&](lockstep::Communicator& comm) {
    comm.barrier();
    if (comm.rank() == 0) std::fprintf(stderr, "training on %d ranks\n", comm.size());
    while (group.steps() < steps) {
      const auto batch = sampler.batch(group.steps() + 1);
      // Integers add up the same however the samples are dealt.
      std::array<std::int64_t, 2> gradient{};
      for (const auto micro_batch : lockstep::Sampler::deal(batch, 8, comm.rank(), comm.size())) {
        for (const std::size_t sample : micro_batch) {
          const double x = static_cast<double>(sample) / samples;
          const double error = weights[0] * x + weights[1] - std::exp(x);
          gradient[0] += std::llround(error * x * fixed_point);
          gradient[1] += std::llround(error * fixed_point);
        }
      }
      comm.all_reduce(gradient);

      // The state changes only now that the step's communication has succeeded.
      for (std::size_t i = 0; i < weights.size(); ++i) {
        momentum[i] = 0.9 * momentum[i] +
                      static_cast<double>(gradient[i]) / fixed_point / static_cast<double>(batch.size());
        weights[i] -= 0.05 * momentum[i];
      }
      group.commit();
    }
  });

  if (group.is_keeper()) {
    std::printf("after %ld steps: y = %a x + %a\n", static_cast<long>(group.steps()), weights[0], weights[1]);
  }
  return ending == lockstep::ElasticGroup::Ending::gave_up ? 1 : 0;
}
