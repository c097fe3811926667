// Activations go to oneDNN as they are. Weights are reordered for each call, which costs little beside a
// batch's work and keeps the flat arrays the same on every CPU, as ranks on unlike hosts need.
#include <oneapi/dnnl/dnnl.hpp>

#include <map>
#include <optional>

#include "models/nn/convolution/kernels.hpp"

namespace lockstep {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

const dnnl::engine& cpu() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

Layout floats(const dnnl::memory::dims& sizes, Tag tag) { return {sizes, dnnl::memory::data_type::f32, tag}; }

/// oneDNN's own scratch memory belongs to the thread that made a primitive, and ours may move.
dnnl::primitive_attr with_our_scratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

/// Hides the difference between versions 2 and 3.
template <class Primitive, class... Arguments>
typename Primitive::primitive_desc describe(const dnnl::convolution_forward::primitive_desc* forward,
                                            const Arguments&... arguments) {
  constexpr bool is_forward = std::is_same_v<Primitive, dnnl::convolution_forward>;
#if DNNL_VERSION_MAJOR >= 3
  if constexpr (is_forward) {
    return {cpu(), arguments..., with_our_scratch()};
  } else {
    return {cpu(), arguments..., *forward, with_our_scratch()};
  }
#else
  if constexpr (is_forward) {
    return {typename Primitive::desc(arguments...), with_our_scratch(), cpu()};
  } else {
    return {typename Primitive::desc(arguments...), with_our_scratch(), cpu(), *forward};
  }
#endif
}

/// A primitive with memory objects that are pointed at the data for each run.
class BoundPrimitive {
 public:
  explicit BoundPrimitive(const dnnl::primitive_desc_base& description)
      : description_(description), primitive_(description.get()) {}

  [[nodiscard]] Layout layout(int argument) const {
    return description_.query_md(dnnl::query::exec_arg_md, argument);
  }
  [[nodiscard]] std::size_t scratch_bytes() const { return description_.scratchpad_desc().get_size(); }

  void run(const dnnl::stream& stream, std::initializer_list<std::pair<int, const void*>> data) {
    for (const auto& [argument, pointer] : data) {
      dnnl::memory& memory = arguments_[argument];
      if (!memory) memory = dnnl::memory(layout(argument), cpu(), DNNL_MEMORY_NONE);
      memory.set_data_handle(const_cast<void*>(pointer));
    }
    primitive_.execute(stream, arguments_);
  }

 private:
  dnnl::primitive_desc_base description_;
  dnnl::primitive primitive_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

/// One of a convolution's three primitives, and the reorder of the weights that it reads or writes.
struct Direction {
  BoundPrimitive convolution;
  BoundPrimitive reorder;
  std::size_t weight_bytes;

  Direction(const dnnl::primitive_desc_base& description, const Layout& plain, int weights_argument)
      : convolution(description),
        reorder(describe_reorder(plain, weights_argument)),
        weight_bytes(round_up(convolution.layout(weights_argument).get_size(), cache_line)) {}

  /// The reordered weights, then the primitive's scratch memory.
  [[nodiscard]] std::pair<std::byte*, std::byte*> carve(AlignedMemory& memory) const {
    memory.reserve(weight_bytes + convolution.scratch_bytes());
    return {memory.data(), memory.data() + weight_bytes};
  }

 private:
  [[nodiscard]] dnnl::reorder::primitive_desc describe_reorder(const Layout& plain, int argument) const {
    const Layout fast = convolution.layout(argument);
    if (argument == DNNL_ARG_DIFF_WEIGHTS) return {cpu(), fast, cpu(), plain};
    return {cpu(), plain, cpu(), fast};
  }
};

/// Primitives for one number of samples, each made when first needed.
class Primitives {
 public:
  Primitives(const ConvolutionShape& shape, std::size_t samples)
      : in_(activation(shape.in, samples)),
        out_(activation(shape.out, samples)),
        plain_weights_(weights(shape, Tag::oihw)),
        any_weights_(weights(shape, Tag::any)),
        bias_(shape.bias ? floats({shape.out.channels}, Tag::x) : Layout()),
        strides_(2, shape.window.stride),
        padding_(2, shape.window.padding),
        description_(describe<dnnl::convolution_forward>(nullptr, dnnl::prop_kind::forward_training, direct,
                                                         in_, any_weights_, bias_, out_, strides_, padding_,
                                                         padding_)),
        forward_(description_, plain_weights_, DNNL_ARG_WEIGHTS) {}

  void forward(const ConvolutionData& data) {
    const auto [weights, scratch] = forward_.carve(*data.scratch);
    forward_.reorder.run(stream_, {{DNNL_ARG_FROM, data.weights}, {DNNL_ARG_TO, weights}});
    forward_.convolution.run(stream_, {{DNNL_ARG_SRC, data.in},
                                       {DNNL_ARG_WEIGHTS, weights},
                                       {DNNL_ARG_BIAS, data.bias},
                                       {DNNL_ARG_DST, data.out},
                                       {DNNL_ARG_SCRATCHPAD, scratch}});
  }

  void write_in_gradient(const ConvolutionData& data) {
    if (!to_input_) {
      to_input_.emplace(describe<dnnl::convolution_backward_data>(&description_, direct, in_, any_weights_,
                                                                  out_, strides_, padding_, padding_),
                        plain_weights_, DNNL_ARG_WEIGHTS);
    }
    const auto [weights, scratch] = to_input_->carve(*data.scratch);
    to_input_->reorder.run(stream_, {{DNNL_ARG_FROM, data.weights}, {DNNL_ARG_TO, weights}});
    to_input_->convolution.run(stream_, {{DNNL_ARG_DIFF_DST, data.out_gradient},
                                         {DNNL_ARG_WEIGHTS, weights},
                                         {DNNL_ARG_DIFF_SRC, data.in_gradient},
                                         {DNNL_ARG_SCRATCHPAD, scratch}});
  }

  void write_weight_gradient(const ConvolutionData& data) {
    if (!to_weights_) {
      to_weights_.emplace(
          describe<dnnl::convolution_backward_weights>(&description_, direct, in_, any_weights_, bias_, out_,
                                                       strides_, padding_, padding_),
          plain_weights_, DNNL_ARG_DIFF_WEIGHTS);
    }
    const auto [gradient, scratch] = to_weights_->carve(*data.scratch);
    to_weights_->convolution.run(stream_, {{DNNL_ARG_SRC, data.in},
                                           {DNNL_ARG_DIFF_DST, data.out_gradient},
                                           {DNNL_ARG_DIFF_WEIGHTS, gradient},
                                           {DNNL_ARG_DIFF_BIAS, data.bias_gradient},
                                           {DNNL_ARG_SCRATCHPAD, scratch}});
    to_weights_->reorder.run(stream_, {{DNNL_ARG_FROM, gradient}, {DNNL_ARG_TO, data.weight_gradient}});
  }

 private:
  static constexpr auto direct = dnnl::algorithm::convolution_direct;

  static Layout activation(ImageShape shape, std::size_t samples) {
    return floats({static_cast<dnnl::memory::dim>(samples), shape.channels, shape.height, shape.width},
                  Tag::nhwc);
  }
  static Layout weights(const ConvolutionShape& shape, Tag tag) {
    return floats({shape.out.channels, shape.in.channels, shape.window.side, shape.window.side}, tag);
  }

  dnnl::stream stream_{cpu()};
  Layout in_;
  Layout out_;
  Layout plain_weights_;
  Layout any_weights_;
  Layout bias_;
  dnnl::memory::dims strides_;
  dnnl::memory::dims padding_;
  dnnl::convolution_forward::primitive_desc description_;
  Direction forward_;
  std::optional<Direction> to_input_;
  std::optional<Direction> to_weights_;
};

class OnednnConvolution : public ConvolutionKernels {
 public:
  explicit OnednnConvolution(const ConvolutionShape& shape) : shape_(shape) {}

  void forward(const ConvolutionData& data) override {
    with_primitives(data, [&](Primitives& primitives) { primitives.forward(data); });
  }

  void backward(const ConvolutionData& data) override {
    with_primitives(data, [&](Primitives& primitives) {
      primitives.write_weight_gradient(data);
      if (data.in_gradient != nullptr) primitives.write_in_gradient(data);
    });
  }

 private:
  template <class Action>
  void with_primitives(const ConvolutionData& data, const Action& action) {
    try {
      action(by_samples_.try_emplace(data.samples, shape_, data.samples).first->second);
    } catch (const dnnl::error& error) {
      fail(ErrorCode::aborted, "oneDNN failed in a convolution: {}", error.what());
    }
  }

  ConvolutionShape shape_;
  std::map<std::size_t, Primitives> by_samples_;
};

}  // namespace

std::unique_ptr<ConvolutionKernels> onednn_convolution(const ConvolutionShape& shape) {
  return std::make_unique<OnednnConvolution>(shape);
}

}  // namespace lockstep
