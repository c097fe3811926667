#pragma once

#include <memory>

#include "lib/aligned_memory.hpp"
#include "models/nn/graph/window.hpp"

namespace lockstep {

struct ConvolutionShape {
  ImageShape in;
  ImageShape out;
  Window window;
  bool bias = false;
};

/// Activations are [sample][row][column][channel], and weights are in PyTorch's order.
struct ConvolutionData {
  std::size_t samples = 0;  ///< At least 1.
  const float* in = nullptr;
  const float* weights = nullptr;
  const float* bias = nullptr;
  float* out = nullptr;
  const float* out_gradient = nullptr;
  float* in_gradient = nullptr;  ///< Null when it is not wanted.
  float* weight_gradient = nullptr;
  float* bias_gradient = nullptr;
  AlignedMemory* scratch = nullptr;
};

/// One way to compute a convolution of one shape.
class ConvolutionKernels {
 public:
  ConvolutionKernels() = default;
  ConvolutionKernels(const ConvolutionKernels&) = delete;
  ConvolutionKernels& operator=(const ConvolutionKernels&) = delete;
  virtual ~ConvolutionKernels() = default;

  virtual void forward(const ConvolutionData& data) = 0;
  virtual void backward(const ConvolutionData& data) = 0;
};

std::unique_ptr<ConvolutionKernels> onednn_convolution(const ConvolutionShape& shape);

/// Winograd's algorithm needs about a third of the multiplications. oneDNN has it only for AVX-512 in version
/// 2, and for no x86 CPU in version 3.
bool suits_winograd(const ConvolutionShape& shape);
std::unique_ptr<ConvolutionKernels> winograd_convolution(const ConvolutionShape& shape);

}  // namespace lockstep
