#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include <lockstep/accumulator.hpp>

#include "collectives/training/gradient_sum.hpp"
#include "collectives/training/norm.hpp"
#include "lib/fail.hpp"
#include "lib/hash.hpp"
#include "lib/kernels/training.hpp"

namespace lockstep {
namespace {

using Tensors = std::vector<std::span<float>>;

/// Far above any real pass, and low enough that no window's total overflows.
constexpr std::size_t most_samples = std::size_t{1} << 32;
constexpr int most_passes = 1 << 16;

/// Collective.
void check(Communicator& comm, const Tensors& gradients, const AccumulatorOptions& options) {
  if (options.passes < 1 || options.passes > most_passes) {
    refuse("a window takes 1 to {} passes, not {}", most_passes, options.passes);
  }
  if (!(options.clip_norm >= 0)) refuse("clip_norm must be zero or more, not {}", options.clip_norm);
  if (options.exact && options.compression != Compression::none) {
    refuse("exact sums cannot be compressed: choose one of the two");
  }
  const std::vector<Buffer> shapes(gradients.begin(), gradients.end());
  require_same_layout(comm, shapes, options.buckets,
                      fold(0, options.passes, options.average, options.exact, options.compression,
                           std::bit_cast<std::uint64_t>(options.clip_norm)));
}

std::vector<Extent> end_to_end(const Tensors& gradients) {
  std::vector<Extent> extents;
  std::size_t next = 0;
  for (const std::span<float> gradient : gradients) {
    extents.push_back({next, gradient.size()});
    next += gradient.size();
  }
  return extents;
}

}  // namespace

struct Accumulator::State {
  State(Communicator& communicator, Tensors tensors, const AccumulatorOptions& given)
      : comm(&communicator),
        gradients(std::move(tensors)),
        options(given),
        taken(gradients.size()),
        sums(communicator, end_to_end(gradients),
             {.bucket_bytes = options.buckets.bytes,
              .exact_terms = options.exact ? static_cast<std::size_t>(options.passes) * comm->size() : 0}),
        sender(communicator, options.buckets.overlap) {}

  void send_sealed() {
    while (const auto bucket = sums.take_bucket()) {
      if (!reduction) reduction = choose_reduction();
      sender.send(*bucket, *reduction);
    }
  }

  /// A mean that fits in 16 bits may come from a sum that does not, so it is divided before it travels.
  Reduction choose_reduction() {
    const Reduction plain = Reduction().compressed(options.compression);
    if (options.compression == Compression::none || !options.average) return plain;
    std::array total{own_samples};
    comm->all_reduce(total);
    return plain.scaled(1 / static_cast<double>(std::max<std::int64_t>(total[0], 1)));
  }

  Window close() {
    sums.seal_rest();
    send_sealed();
    sender.wait();
    std::array<std::int64_t, 3> tally{passes, own_samples, sums.rejected() ? 1 : 0};
    comm->all_reduce(tally);
    const auto [all_passes, all_samples, rejections] = tally;
    samples = all_samples;
    norm = rejections == 0 ? 0 : HUGE_VAL;
    const bool usable = samples > 0 && rejections == 0 && deliver();
    sums.next_window();
    reduction.reset();
    passes = 0;
    own_samples = 0;
    if (all_passes == 0) return Window::finished;
    updates += usable ? 1 : 0;
    return usable ? Window::update : Window::skipped;
  }

  /// Writes the result into the tensors, if it is finite.
  bool deliver() {
    const bool divides = options.average && options.compression == Compression::none;
    const double mean = divides ? 1 / static_cast<double>(samples) : 1;
    Norm length;
    totals.clear();
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      length.add(totals.emplace_back(sums.read(sums.tensors()[i], gradients[i])));
    }
    norm = length.value() * mean;
    if (!std::isfinite(norm)) return false;
    const auto scale = static_cast<float>(mean * clip_factor(norm, options.clip_norm));
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      training_kernels().accumulate(gradients[i].data(), totals[i].data(), totals[i].size(), scale, false);
    }
    return true;
  }

  Communicator* comm;
  Tensors gradients;
  AccumulatorOptions options;

  /// Of the open pass, if there is one.
  std::optional<std::size_t> pass_samples;
  std::vector<bool> taken;

  /// Of the open window, on this rank.
  int passes = 0;
  std::int64_t own_samples = 0;
  std::optional<Reduction> reduction;

  std::int64_t updates = 0;
  std::int64_t samples = 0;
  double norm = 0;

  std::vector<std::span<const float>> totals;
  GradientSum sums;
  /// Last, so that its calls end before the sums go.
  BucketSender sender;
};

Accumulator::Accumulator(Communicator& comm, Tensors gradients, const AccumulatorOptions& options) {
  check(comm, gradients, options);
  state_ = std::make_unique<State>(comm, std::move(gradients), options);
}

Accumulator::Accumulator(Accumulator&& other) noexcept = default;
Accumulator& Accumulator::operator=(Accumulator&& other) noexcept = default;
Accumulator::~Accumulator() = default;

void Accumulator::begin_pass(std::size_t samples) {
  State& s = *state_;
  if (s.pass_samples) refuse("begin_pass() came inside a pass; call end_pass() first");
  if (samples > most_samples) refuse("a pass takes at most {} samples, not {}", most_samples, samples);
  s.pass_samples = samples;
  s.taken.assign(s.taken.size(), false);
  s.own_samples += static_cast<std::int64_t>(samples);
  ++s.passes;
}

void Accumulator::ready(std::size_t tensor) {
  State& s = *state_;
  if (!s.pass_samples) refuse("ready() came outside a pass; call begin_pass() first");
  if (tensor >= s.taken.size()) refuse("there is no tensor {}: {} were listed", tensor, s.taken.size());
  if (s.taken[tensor]) refuse("tensor {} was already marked ready in this pass", tensor);
  s.taken[tensor] = true;
  if (*s.pass_samples > 0)
    s.sums.add(tensor, s.gradients[tensor].data(), static_cast<double>(*s.pass_samples));
  if (s.passes < s.options.passes) return;
  s.sums.seal(tensor);
  s.send_sealed();
}

Accumulator::Window Accumulator::end_pass() {
  State& s = *state_;
  if (!s.pass_samples) refuse("end_pass() came outside a pass; call begin_pass() first");
  for (std::size_t tensor = 0; tensor < s.taken.size(); ++tensor) {
    if (!s.taken[tensor]) ready(tensor);
  }
  s.pass_samples.reset();
  return s.passes < s.options.passes ? Window::open : s.close();
}

Accumulator::Window Accumulator::flush() {
  if (state_->pass_samples) refuse("flush() came inside a pass; call end_pass() first");
  return state_->close();
}

std::int64_t Accumulator::updates() const { return state_->updates; }
std::int64_t Accumulator::samples() const { return state_->samples; }
double Accumulator::norm() const { return state_->norm; }

}  // namespace lockstep
