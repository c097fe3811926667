// Transformed, a convolution is one small matrix product for each position in a tile:
// [tiles x input channels] by [input channels x output channels]. A chunk of tiles goes through transform,
// products and inverse transform while it is in the cache. The backward pass is the adjoint of each step.
#include "models/nn/convolution/kernels.hpp"
#include "models/nn/convolution/lookahead.hpp"
#include "models/nn/convolution/stack.hpp"
#include "models/nn/convolution/tiled_images.hpp"
#include "models/nn/graph/matrix_loops.hpp"

namespace lockstep {
namespace winograd {
namespace {

constexpr std::size_t chunk_tiles = 32;

std::array<std::size_t, chunk_tiles> row_starts(std::size_t columns) {
  std::array<std::size_t, chunk_tiles> starts{};
  for (std::size_t row = 0; row < chunk_tiles; ++row) starts[row] = row * columns;
  return starts;
}

/// Points each pointer at that many zeros in the scratch memory.
void carve(AlignedMemory& scratch, std::initializer_list<std::pair<float*&, std::size_t>> parts) {
  std::size_t total = 0;
  for (const auto& part : parts) total += round_up(part.second, line_floats);
  scratch.reserve(total * sizeof(float));
  auto* next = reinterpret_cast<float*>(scratch.data());
  for (const auto& [pointer, count] : parts) {
    pointer = next;
    next = std::fill_n(next, round_up(count, line_floats), 0.0F);
  }
}

/// The samples that are padded and tiled together.
struct Group {
  std::size_t first = 0;
  std::size_t count = 0;

  template <class Float>
  [[nodiscard]] std::span<Float> of(Float* batch, ImageShape shape) const {
    return {batch + first * shape.size(), count * shape.size()};
  }
};

class Convolution : public ConvolutionKernels {
 public:
  explicit Convolution(const ConvolutionShape& shape)
      : shape_(shape),
        scheme_(shape.window.side == 3 ? simd_.for_3x3 : simd_.for_5x5),
        tile_rows_(ceil_div(shape.out.height, scheme_.out_side)),
        tile_columns_(ceil_div(shape.out.width, scheme_.out_side)),
        group_size_(ceil_div(chunk_tiles, tile_rows_ * tile_columns_)),
        in_(shape.in, tiling(scheme_.in_side, shape.window.padding), simd_.lanes, group_size_),
        out_(shape.out, tiling(scheme_.out_side, 0), simd_.lanes, group_size_) {}

  void forward(const ConvolutionData& data) override {
    take_memory(*data.scratch);
    for_each_weight([&](auto index, auto out, auto in, auto tap) {
      in_to_out_.taps.at(tap)[in * out_.channels() + out] = data.weights[index];
    });
    transform_stack(scheme_.weights, in_to_out_.taps, in_to_out_.transformed);
    for (std::size_t first = 0; first < data.samples; first += group_size_) forward_group(data, first);
    if (shape_.bias)
      add_to_each_row(data.bias, data.samples * shape_.out.area(), shape_.out.channels, data.out);
  }

  void backward(const ConvolutionData& data) override {
    take_memory(*data.scratch);
    for_each_weight([&](auto index, auto out, auto in, auto tap) {
      out_to_in_.taps.at(tap)[out * in_.channels() + in] = data.weights[index];
    });
    transform_stack(scheme_.weights, out_to_in_.taps, out_to_in_.transformed);
    for (std::size_t first = 0; first < data.samples; first += group_size_) backward_group(data, first);
    transform_stack(scheme_.weights_adjoint, in_to_out_.transformed, in_to_out_.taps);
    for_each_weight([&](auto index, auto out, auto in, auto tap) {
      data.weight_gradient[index] = in_to_out_.taps.at(tap)[in * out_.channels() + out];
    });
    if (shape_.bias)
      sum_rows(data.out_gradient, data.samples * shape_.out.area(), shape_.out.channels, data.bias_gradient);
  }

 private:
  void forward_group(const ConvolutionData& data, std::size_t first_sample) {
    const Group group = group_at(first_sample, data);
    const Group next = group_at(first_sample + group.count, data);
    Lookahead lookahead({next.of(data.in, shape_.in), group.of(data.out, shape_.out)}, products_per_group());
    in_.fill(group.of(data.in, shape_.in), in_buffer_);
    for_each_chunk(group, [&](std::size_t first, std::size_t tiles) {
      scheme_.input(in_.tiles(in_buffer_, first), in_tiles(), tiles, in_.channels());
      multiply_each(in_chunk_, tiles, in_to_out_.transformed, out_chunk_, lookahead);
      scheme_.output(out_tiles(), out_.tiles(out_buffer_, first), tiles, out_.channels());
    });
    out_.extract(out_buffer_, group.of(data.out, shape_.out));
  }

  void backward_group(const ConvolutionData& data, std::size_t first_sample) {
    const Group group = group_at(first_sample, data);
    const Group next = group_at(first_sample + group.count, data);
    const auto in_gradient =
        data.in_gradient != nullptr ? group.of(data.in_gradient, shape_.in) : std::span<float>();
    Lookahead lookahead({next.of(data.in, shape_.in), next.of(data.out_gradient, shape_.out), in_gradient},
                        2 * products_per_group());
    in_.fill(group.of(data.in, shape_.in), in_buffer_);
    out_.fill(group.of(data.out_gradient, shape_.out), out_buffer_);
    std::fill_n(in_gradient_buffer_, in_.buffer_size(), 0.0F);
    for_each_chunk(group, [&](std::size_t first, std::size_t tiles) {
      scheme_.input(in_.tiles(in_buffer_, first), in_tiles(), tiles, in_.channels());
      scheme_.output_adjoint(out_.tiles(out_buffer_, first), out_tiles(), tiles, out_.channels());
      add_to_filter_gradient(tiles, lookahead);
      multiply_each(out_chunk_, tiles, out_to_in_.transformed, in_chunk_, lookahead);
      scheme_.input_adjoint(in_tiles(), in_.tiles(in_gradient_buffer_, first), tiles, in_.channels());
    });
    in_.extract(in_gradient_buffer_, in_gradient);
  }

  void multiply_each(const Stack& chunk, std::size_t tiles, const Stack& filter, const Stack& out,
                     Lookahead& lookahead) const {
    for (std::size_t position = 0; position < chunk.positions(); ++position) {
      lookahead.fetch_slice();
      simd_.multiply({.rows = round_up(tiles, product_row_step),
                      .inner = filter.rows,
                      .columns = filter.columns,
                      .left = chunk.at(position),
                      .left_row_stride = chunk.columns,
                      .left_column_stride = 1,
                      .right = filter.at(position),
                      .out = out.at(position)});
    }
  }

  void add_to_filter_gradient(std::size_t tiles, Lookahead& lookahead) const {
    const Stack& sums = in_to_out_.transformed;
    for (std::size_t position = 0; position < sums.positions(); ++position) {
      lookahead.fetch_slice();
      simd_.multiply({.rows = sums.rows,
                      .inner = tiles,
                      .columns = sums.columns,
                      .left = in_chunk_.at(position),
                      .left_row_stride = 1,
                      .left_column_stride = in_chunk_.columns,
                      .right = out_chunk_.at(position),
                      .out = sums.at(position),
                      .adds = true});
    }
  }

  template <class Visit>
  void for_each_chunk(Group group, const Visit& visit) const {
    const std::size_t tiles = group.count * tile_rows_ * tile_columns_;
    const std::size_t even = round_up(ceil_div(tiles, ceil_div(tiles, chunk_tiles)), product_row_step);
    for (std::size_t first = 0; first < tiles; first += even) visit(first, std::min(even, tiles - first));
  }

  /// In PyTorch's order, with the index, output channel, input channel and position in the window.
  template <class Visit>
  void for_each_weight(const Visit& visit) const {
    const int taps = shape_.window.side * shape_.window.side;
    std::size_t index = 0;
    for (int out = 0; out < shape_.out.channels; ++out) {
      for (int in = 0; in < shape_.in.channels; ++in) {
        for (int tap = 0; tap < taps; ++tap) visit(index++, out, in, tap);
      }
    }
  }

  void take_memory(AlignedMemory& scratch) {
    const auto part = [](Stack& stack) { return std::pair<float*&, std::size_t>(stack.data, stack.size()); };
    carve(scratch, {part(in_to_out_.taps),
                    part(in_to_out_.transformed),
                    part(out_to_in_.taps),
                    part(out_to_in_.transformed),
                    part(in_chunk_),
                    part(out_chunk_),
                    {in_buffer_, in_.buffer_size()},
                    {out_buffer_, out_.buffer_size()},
                    {in_gradient_buffer_, in_.buffer_size()}});
  }

  [[nodiscard]] Group group_at(std::size_t first, const ConvolutionData& data) const {
    return {first, std::min(group_size_, data.samples - first)};
  }
  [[nodiscard]] std::size_t products_per_group() const {
    return ceil_div(group_size_ * tile_rows_ * tile_columns_, chunk_tiles) * in_chunk_.positions();
  }
  [[nodiscard]] Tiling tiling(std::size_t side, std::size_t margin) const {
    return {tile_rows_, tile_columns_, scheme_.out_side, side, margin};
  }
  [[nodiscard]] Filter filter(std::size_t rows, std::size_t columns) const {
    return {{static_cast<std::size_t>(shape_.window.side), rows, columns}, {scheme_.in_side, rows, columns}};
  }
  [[nodiscard]] Tiles in_tiles() const { return in_chunk_.tiles(in_starts_.data()); }
  [[nodiscard]] Tiles out_tiles() const { return out_chunk_.tiles(out_starts_.data()); }

  Simd simd_ = simd();
  ConvolutionShape shape_;
  Scheme scheme_;
  std::size_t tile_rows_;
  std::size_t tile_columns_;
  std::size_t group_size_;
  TiledImages in_;
  TiledImages out_;
  std::array<std::size_t, chunk_tiles> in_starts_ = row_starts(in_.channels());
  std::array<std::size_t, chunk_tiles> out_starts_ = row_starts(out_.channels());

  // The rest points into the scratch memory, for the length of a call.
  Filter in_to_out_ = filter(shape_.in.channels, out_.channels());  ///< Going backward, its gradient.
  Filter out_to_in_ = filter(shape_.out.channels, in_.channels());
  Stack in_chunk_{scheme_.in_side, chunk_tiles, in_.channels()};
  Stack out_chunk_{scheme_.in_side, chunk_tiles, out_.channels()};
  float* in_buffer_ = nullptr;
  float* out_buffer_ = nullptr;
  float* in_gradient_buffer_ = nullptr;
};

}  // namespace
}  // namespace winograd

bool suits_winograd(const ConvolutionShape& shape) {
  const bool possible = shape.window.stride == 1 && (shape.window.side == 3 || shape.window.side == 5) &&
                        shape.in.channels % winograd::product_row_step == 0;
  // With fewer channels the transforms cost more than they save; with more, the filter leaves the cache.
  const auto [fewest, most] = std::minmax(shape.in.channels, shape.out.channels);
  return possible && fewest >= 16 && most <= 64 && winograd::simd().lanes >= 4;
}

std::unique_ptr<ConvolutionKernels> winograd_convolution(const ConvolutionShape& shape) {
  return std::make_unique<winograd::Convolution>(shape);
}

}  // namespace lockstep
