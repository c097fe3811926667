#include "models/nn/weights_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "models/nn/safetensors.hpp"

namespace lockstep {
namespace {

std::vector<std::string> counter_names(const Network& network) {
  constexpr std::string_view mean = "running_mean";
  std::vector<std::string> names;
  for (const NamedTensor& tensor : network.buffer_tensors()) {
    if (!tensor.name.ends_with(mean)) continue;
    names.push_back(tensor.name.substr(0, tensor.name.size() - mean.size()) + "num_batches_tracked");
  }
  return names;
}

/// DistributedDataParallel and torch.compile put these before every name.
std::string_view without_wrappers(std::string_view name) {
  while (name.starts_with("module.") || name.starts_with("_orig_mod."))
    name.remove_prefix(name.find('.') + 1);
  return name;
}

/// Hands out a file's tensors, each once.
class TensorPicker {
 public:
  TensorPicker(const SafetensorsFile& file, std::string path, const NetworkOptions& options)
      : path_(std::move(path)),
        model_(fmt::format("{} on {}x{}x{} images with {} classes", options.model, options.input.channels,
                           options.input.height, options.input.width, options.classes)) {
    for (const StoredTensor& tensor : file.tensors()) {
      if (!left_.emplace(without_wrappers(tensor.name), &tensor).second) {
        refuse("{}: holds tensor '{}' twice", path_, without_wrappers(tensor.name));
      }
    }
  }

  std::vector<float> take_floats(const TensorTable& table) {
    std::vector<float> flat;
    for (const NamedTensor& wanted : table) {
      const StoredTensor* stored = take(wanted.name);
      if (stored == nullptr) refuse("{}: tensor '{}' is missing; {} needs it", path_, wanted.name, model_);
      if (stored->shape != wanted.shape) {
        refuse("{}: tensor '{}' has shape [{}], but {} needs [{}]", path_, wanted.name,
               fmt::join(stored->shape, ", "), model_, fmt::join(wanted.shape, ", "));
      }
      if (stored->dtype == "I64") refuse("{}: tensor '{}' holds integers, not floats", path_, wanted.name);
      flat.resize(wanted.offset + wanted.count);
      convert_to_float(*stored, wanted.in(std::span(flat)));
    }
    return flat;
  }

  /// Nothing depends on a counter, so one that is absent or was cast to a float along with the weights is 0.
  std::int64_t take_counter(const std::string& name) {
    const StoredTensor* stored = take(name);
    std::int64_t count = 0;
    if (stored != nullptr && stored->dtype == "I64" && stored->bytes.size() == sizeof count) {
      std::memcpy(&count, stored->bytes.data(), sizeof count);
    }
    return std::clamp<std::int64_t>(count, 0, INT64_MAX / 2);
  }

  /// A deeper model's file holds all of a shallower one's tensors.
  void refuse_the_rest() const {
    if (!left_.empty()) refuse("{}: tensor '{}' is no part of {}", path_, left_.begin()->first, model_);
  }

 private:
  const StoredTensor* take(std::string_view name) {
    const auto node = left_.extract(name);
    return node ? node.mapped() : nullptr;
  }

  std::string path_;
  std::string model_;
  std::map<std::string_view, const StoredTensor*> left_;
};

}  // namespace

std::int64_t load_weights(Network& network, const std::filesystem::path& file) {
  const SafetensorsFile stored(file);
  TensorPicker picker(stored, file.string(), network.options());
  const std::vector<float> parameters = picker.take_floats(network.parameter_tensors());
  const std::vector<float> buffers = picker.take_floats(network.buffer_tensors());
  std::int64_t batches_tracked = 0;
  for (const std::string& name : counter_names(network)) {
    batches_tracked = std::max(batches_tracked, picker.take_counter(name));
  }
  picker.refuse_the_rest();
  std::ranges::copy(parameters, network.parameters().begin());
  std::ranges::copy(buffers, network.buffers().begin());
  return batches_tracked;
}

void save_weights(const Network& network, const std::filesystem::path& file, std::int64_t batches_tracked) {
  // The widest type goes first, so that every tensor is aligned when the file is mapped.
  std::vector<StoredTensor> tensors;
  for (const std::string& name : counter_names(network)) {
    tensors.push_back({name, "I64", {}, std::as_bytes(std::span(&batches_tracked, 1))});
  }
  const auto add = [&](const TensorTable& table, std::span<const float> flat) {
    for (const NamedTensor& tensor : table) {
      tensors.push_back({tensor.name, "F32", tensor.shape, std::as_bytes(tensor.in(flat))});
    }
  };
  add(network.parameter_tensors(), network.parameters());
  add(network.buffer_tensors(), network.buffers());
  const std::map<std::string, std::string> metadata{
      {"format", "pt"}, {"model", network.options().model}, {"lockstep_version", LOCKSTEP_VERSION}};
  replace_file(file, encode_safetensors(tensors, metadata));
}

}  // namespace lockstep
