#include <algorithm>
#include <array>
#include <cmath>

#include <lockstep/accumulator.hpp>

#include "collectives/training/counted_sums.hpp"
#include "collectives/training/layout.hpp"
#include "collectives/training/norm.hpp"
#include "collectives/training/window_sums.hpp"
#include "lib/fail.hpp"
#include "lib/names.hpp"

namespace lockstep {
namespace {

/// Far above any real pass, and low enough that no window's total overflows.
constexpr std::size_t most_samples = std::size_t{1} << 32;
constexpr int most_passes = 1 << 16;

/// Collective.
void check(Communicator& comm, std::span<const Buffer> gradients, const AccumulatorOptions& options) {
  if (options.passes < 1 || options.passes > most_passes) {
    refuse("a window takes 1 to {} passes, not {}", most_passes, options.passes);
  }
  if (!(options.clip_norm >= 0)) refuse("clip_norm must be zero or more, not {}", options.clip_norm);
  if (options.exact && options.compression != Compression::none) {
    refuse("exact sums cannot be compressed: choose one of the two");
  }
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].type() != DataType::float32 && gradients[i].count() != 0) {
      refuse("gradients are float32, but tensor {} is {}", i, name_of(gradients[i].type()));
    }
  }
  require_same_layout(comm, gradients, options.buckets,
                      {{"passes", std::to_string(options.passes)},
                       {"average", fmt::format("{}", options.average)},
                       {"clip_norm", fmt::format("{}", options.clip_norm)},
                       {"exact", fmt::format("{}", options.exact)},
                       {"the compression", std::string(name_of(options.compression))}});
}

}  // namespace

struct Accumulator::State {
  State(Communicator& communicator, std::span<const Buffer> gradients, const AccumulatorOptions& given)
      : counted(communicator),
        options(given),
        taken(gradients.size()),
        sums(make_window_sums(communicator, gradients, given)) {}

  void take(std::span<const std::size_t> tensors) {
    if (passes == options.passes && !reduction) reduction = choose_reduction();
    sums->take(tensors, static_cast<double>(*pass_samples), reduction);
  }

  /// A mean that fits in 16 bits may come from a sum that does not, so it is divided before it travels.
  Reduction choose_reduction() {
    const Reduction plain = Reduction().compressed(options.compression);
    if (options.compression == Compression::none || !options.average) return plain;
    std::array total{own_samples};
    counted.all_reduce(total);
    return plain.scaled(1 / static_cast<double>(std::max<std::int64_t>(total[0], 1)));
  }

  Window close() {
    const bool fitted = sums->finish(reduction ? *reduction : choose_reduction());
    std::array<std::int64_t, 3> totals{passes, own_samples, fitted ? 0 : 1};
    counted.all_reduce(totals);
    const auto [all_passes, all_samples, rejections] = totals;
    samples = all_samples;
    norm = rejections == 0 ? 0 : HUGE_VAL;
    const bool usable = samples > 0 && rejections == 0 && deliver();
    sums->next_window();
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
    const double length = sums->norm();
    norm = std::isfinite(length) ? length * mean : HUGE_VAL;
    if (!std::isfinite(norm)) return false;
    sums->write(static_cast<float>(mean * clip_factor(norm, options.clip_norm)));
    return true;
  }

  CountedSums counted;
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

  std::unique_ptr<WindowSums> sums;
};

Accumulator::Accumulator(Communicator& comm, const std::vector<std::span<float>>& gradients,
                         const AccumulatorOptions& options)
    : Accumulator(comm, std::vector<Buffer>(gradients.begin(), gradients.end()), options) {}

Accumulator::Accumulator(Communicator& comm, std::span<const Buffer> gradients,
                         const AccumulatorOptions& options) {
  check(comm, gradients, options);
  state_ = std::make_unique<State>(comm, gradients, options);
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
  s.take({&tensor, 1});
}

Accumulator::Window Accumulator::end_pass() {
  State& s = *state_;
  if (!s.pass_samples) refuse("end_pass() came outside a pass; call begin_pass() first");
  std::vector<std::size_t> rest;
  for (std::size_t tensor = 0; tensor < s.taken.size(); ++tensor) {
    if (!s.taken[tensor]) rest.push_back(tensor);
  }
  s.take(rest);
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
