// Vectors of other widths pad channels differently and take other paths through the kernels.
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "models/nn/fixtures.hpp"

namespace lockstep {
namespace {

TEST(SimdTargets, AllGiveTheSameLogitsAndGradients) {
  const ImageShape shape{3, 18, 20};
  const Batch batch = synthetic_batch(shape, 0, 3);
  for (const char* model : {"lenet", "resnet20"}) {
    const NetworkOptions options{.model = model, .input = shape, .max_samples = 3};
    Network best(options);
    best.train(batch);
    for (const auto target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      Network network(options);
      network.train(batch);
      EXPECT_LT(relative_error(network.logits(), best.logits()), 1e-4)
          << model << ' ' << hwy::TargetName(target);
      // Rounding can flip a ReLU.
      EXPECT_LT(relative_error(network.gradient(), best.gradient()), 3e-2)
          << model << ' ' << hwy::TargetName(target);
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

}  // namespace
}  // namespace lockstep
