// Winograd's convolution against oneDNN's direct one.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "lib/hash.hpp"
#include "models/nn/convolution/kernels.hpp"
#include "models/nn/fixtures.hpp"
#include "models/nn/graph/onednn.hpp"

namespace lockstep {
namespace {

std::vector<float> noise(std::size_t count, std::uint64_t seed) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<float>(fold(seed, i) % 2001) / 1000 - 1;
  return values;
}

/// The output, and the gradients of the input, the weights and the bias.
std::array<std::vector<float>, 4> run(ConvolutionKernels& kernels, const ConvolutionShape& shape,
                                      std::size_t samples) {
  const std::size_t channels = shape.out.channels;
  const auto in = noise(samples * shape.in.size(), 1);
  const auto weights = noise(channels * shape.in.channels * shape.window.side * shape.window.side, 2);
  const auto bias = noise(channels, 3);
  const auto out_gradient = noise(samples * shape.out.size(), 4);
  std::array results{std::vector(out_gradient.size(), NAN), std::vector(in.size(), NAN),
                     std::vector(weights.size(), NAN), std::vector(channels, NAN)};
  AlignedMemory scratch;
  const ConvolutionData data{samples,           in.data(),         weights.data(),
                             bias.data(),       results[0].data(), out_gradient.data(),
                             results[1].data(), results[2].data(), results[3].data(),
                             &scratch};
  const OneThread one_thread;
  kernels.forward(data);
  kernels.backward(data);
  return results;
}

int between(int low, int high) { return *rc::gen::resize(100, rc::gen::inRange(low, high + 1)); }

RC_GTEST_PROP(Winograd, AgreesWithTheDirectConvolution, ()) {
  const int side = *rc::gen::element(3, 5);
  const Window window{side, 1, between(0, side / 2)};
  const int smallest = side - 2 * window.padding;
  const ImageShape in{4 * between(4, 16), between(smallest, 13), between(smallest, 13)};
  const ConvolutionShape shape{in, window.over(in, between(16, 64)), window, true};
  const std::size_t samples = between(1, 7);

  const auto ours = run(*winograd_convolution(shape), shape, samples);
  const auto direct = run(*onednn_convolution(shape), shape, samples);
  for (std::size_t i = 0; i < ours.size(); ++i) RC_ASSERT(relative_error(ours[i], direct[i]) < 1e-5);
}

}  // namespace
}  // namespace lockstep
