#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include <lockstep/recorder.hpp>

#include "lib/fail.hpp"
#include "lib/history/lines.hpp"
#include "lib/history/reader.hpp"
#include "lib/history/writer.hpp"
#include "lib/os/folder.hpp"

namespace lockstep {
namespace {

/// As many as `lockstep audit --reference` compares.
constexpr std::int64_t steps_always_digested = 3;

void check_option(std::string_view name, std::optional<std::int64_t> value, std::int64_t least,
                  std::int64_t most = history::largest_count) {
  if (value && (*value < least || *value > most))
    refuse("the recorder's {} is {}, which is not from {} to {}", name, *value, least, most);
}

void check_recorder_options(const RecorderOptions& options) {
  check_option("ranks", options.ranks, 1, history::most_ranks);
  check_option("rank", options.rank, 0, options.ranks - 1);
  check_option("first_step", options.first_step, 1);
  check_option("generation", options.generation, 0);
  check_option("every", options.every, 1);
  check_option("passes", options.passes, 1);
  check_option("epoch_samples", options.epoch_samples, 1);
  check_option("epoch_padding", options.epoch_padding, 0);
}

void check_recorded_tensors(const std::vector<Recorder::Tensor>& tensors) {
  std::set<std::string_view> names;
  for (const auto& [name, data] : tensors) {
    if (data.memory() != Memory::host)
      refuse("the recorder reads host memory, and '{}' is on a device", name);
    if (!names.insert(name).second) refuse("the recorder was given two tensors named '{}'", name);
  }
}

/// The latest if this rank's peers have just begun it, and otherwise the next. So all ranks get the same
/// answer, in whichever order they ask.
std::int64_t free_generation(const std::string& folder, const RecorderOptions& options) {
  std::map<std::int64_t, std::map<int, std::string>> files;
  for (const std::filesystem::path& file : list_folder(folder)) {
    if (const auto name = history::parse_file_name(file)) files[name->generation][name->rank] = file;
  }
  if (files.empty()) return 0;
  const auto& [latest, ranks] = *files.rbegin();
  if (ranks.contains(options.rank)) return latest + 1;
  const history::Reader peer(ranks.begin()->second);
  const std::optional<history::Header>& header = peer.header();
  return !header || header->ranks == options.ranks ? latest : latest + 1;
}

std::vector<history::Digest> digests_of(const std::vector<Recorder::Tensor>& tensors) {
  std::vector<history::Digest> digests;
  digests.reserve(tensors.size());
  for (const auto& [name, data] : tensors)
    digests.push_back(history::digest_of(name, data.data(), data.bytes()));
  return digests;
}

/// From good to bad.
enum class Finiteness : std::uint8_t { finite, infinite, nan };

/// Without its sign, a float's bits order its magnitude, with the NaNs above infinity.
template <class Bits>
Finiteness finiteness_by_bits(ConstBuffer data, Bits infinity) {
  constexpr Bits magnitude = static_cast<Bits>(~Bits{0}) >> 1U;
  Bits largest = 0;
  for (std::size_t i = 0; i < data.count(); ++i) {
    Bits bits = 0;
    std::memcpy(&bits, static_cast<const std::byte*>(data.data()) + i * sizeof bits, sizeof bits);
    largest = std::max<Bits>(largest, bits & magnitude);
  }
  if (largest < infinity) return Finiteness::finite;
  return largest == infinity ? Finiteness::infinite : Finiteness::nan;
}

Finiteness finiteness_of(ConstBuffer data) {
  switch (data.type()) {
    case DataType::float64:
      return finiteness_by_bits<std::uint64_t>(data, 0x7ff0'0000'0000'0000);
    case DataType::float32:
      return finiteness_by_bits<std::uint32_t>(data, 0x7f80'0000);
    case DataType::bfloat16:
      return finiteness_by_bits<std::uint16_t>(data, 0x7f80);
    case DataType::float16:
      return finiteness_by_bits<std::uint16_t>(data, 0x7c00);
    case DataType::float8_e5m2:
      return finiteness_by_bits<std::uint8_t>(data, 0x7c);
    case DataType::float8_e4m3:  // It has one NaN, and no infinity.
      return finiteness_by_bits<std::uint8_t>(data, 0x7f) == Finiteness::finite ? Finiteness::finite
                                                                                : Finiteness::nan;
    default:
      return Finiteness::finite;
  }
}

}  // namespace

struct Recorder::State {
  [[nodiscard]] history::State digests() const {
    return {digests_of(tensors.weights), digests_of(tensors.optimizer), digests_of(tensors.buffers)};
  }

  [[nodiscard]] std::string first_non_finite() const {
    for (const auto& [name, data] : tensors.weights) {
      if (finiteness_of(data) > (masks.contains(name) ? Finiteness::infinite : Finiteness::finite))
        return name;
    }
    return "";
  }

  template <class Write>
  void attempt(Write write) {
    if (finished || !error.empty()) return;
    try {
      write();
      error = writer.value().error();
    } catch (const std::exception& trouble) {
      error = trouble.what();
    }
  }

  Tensors tensors;
  RecorderOptions options;
  std::int64_t step = 1;
  std::optional<history::Writer> writer;
  /// The weights that held an infinity from the start, and so on purpose.
  std::set<std::string> masks;
  /// That of the last samples, and whether this step has any.
  std::optional<std::int64_t> epoch;
  bool listed = false;
  bool finished = false;
  std::string error;
};

Recorder::Recorder(const std::string& folder, Tensors tensors, const RecorderOptions& options)
    : state_(std::make_unique<State>(State{std::move(tensors), options, options.first_step})) {
  State& state = *state_;
  check_recorder_options(options);
  for (const auto* part : {&state.tensors.weights, &state.tensors.optimizer, &state.tensors.buffers})
    check_recorded_tensors(*part);
  for (const auto& [name, data] : state.tensors.weights) {
    if (finiteness_of(data) == Finiteness::infinite) state.masks.insert(name);
  }
  state.attempt([&] {
    state.writer.emplace(
        folder, history::Header{
                    .rank = options.rank,
                    .ranks = options.ranks,
                    .generation = options.generation ? *options.generation : free_generation(folder, options),
                    .first_step = options.first_step,
                    .epoch_samples = options.epoch_samples,
                    .epoch_padding = options.epoch_padding,
                    .window_passes = options.passes,
                    .state = state.digests()});
  });
}

Recorder::Recorder(Recorder&& other) noexcept = default;
Recorder& Recorder::operator=(Recorder&& other) noexcept = default;
Recorder::~Recorder() = default;

void Recorder::samples(std::span<const std::size_t> indices, std::int64_t epoch) {
  State& state = *state_;
  state.attempt([&] {
    check_option("epoch", epoch, 0);
    std::vector<std::int64_t> samples(indices.begin(), indices.end());
    for (const std::int64_t sample : samples) check_option("sample", sample, 0, history::largest_sample);
    state.writer.value().write(
        history::Intent{state.step, indices.empty() ? 0 : 1, epoch, std::move(samples)});
    state.epoch = epoch;
    state.listed = true;
  });
}

void Recorder::step(const Step& step) {
  State& state = *state_;
  state.attempt([&] {
    check_option("schedule", step.schedule, 0);
    history::Writer& writer = state.writer.value();
    if (!state.listed) {
      history::Intent idle{state.step, 0, state.epoch};
      if (state.epoch) idle.samples.emplace();
      writer.write(idle);
    }
    const bool digested = state.step - state.options.first_step < steps_always_digested ||
                          state.step % state.options.every == 0;
    writer.write(history::Commit{.step = state.step,
                                 .skipped = step.skipped,
                                 .ends_epoch = step.ends_epoch,
                                 .schedule = step.schedule,
                                 .rate = step.rate,
                                 .loss = step.loss,
                                 .gradient_norm = step.gradient_norm,
                                 .non_finite = digested ? state.first_non_finite() : "",
                                 .state = digested ? state.digests() : history::State{}});
    ++state.step;
    state.listed = false;
  });
}

void Recorder::step() { step(Step{}); }

void Recorder::finish() {
  state_->attempt([&] { state_->writer.value().finish(); });
  state_->finished = true;
}

const std::string& Recorder::error() const { return state_->error; }

}  // namespace lockstep
