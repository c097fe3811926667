// Shows the PyTorch suite what `lockstep train` keeps inside: logits, gradients and batch statistics.
//
// network_probe MODEL CLASSES FOLDER reads weights.safetensors and batch.safetensors there, and writes
// seen.safetensors, initial.safetensors (before loading) and saved.safetensors (after).
#include <fmt/core.h>

#include "lib/os/descriptor.hpp"
#include "models/nn/safetensors.hpp"
#include "models/nn/weights_file.hpp"

namespace lockstep {
namespace {

std::vector<float> floats_of(const StoredTensor& tensor, std::size_t count) {
  std::vector<float> values(count);
  convert_to_float(tensor, values);
  return values;
}

Batch read_batch(const std::filesystem::path& path, ImageShape& shape) {
  const SafetensorsFile file(path);
  Batch batch;
  for (const StoredTensor& tensor : file.tensors()) {
    const auto size = [&](int axis) { return static_cast<int>(tensor.shape.at(axis)); };
    if (tensor.name == "images") {
      shape = {size(1), size(2), size(3)};
      batch.images = floats_of(tensor, size(0) * shape.size());
    } else {
      for (const float label : floats_of(tensor, size(0))) batch.labels.push_back(static_cast<int>(label));
    }
  }
  return batch;
}

void probe(NetworkOptions options, const std::filesystem::path& folder) {
  const Batch batch = read_batch(folder / "batch.safetensors", options.input);
  options.max_samples = batch.size();
  Network network(options);
  save_weights(network, folder / "initial.safetensors", 0);
  const std::int64_t batches_tracked = load_weights(network, folder / "weights.safetensors");

  network.evaluate(batch);
  const std::vector<float> logits(network.logits().begin(), network.logits().end());
  const double loss_sum = network.train(batch).loss_sum;
  std::vector<StoredTensor> seen{
      {"loss_sum", "F64", {}, std::as_bytes(std::span(&loss_sum, 1))},
      {"logits", "F32", {std::ssize(batch.labels), options.classes}, std::as_bytes(std::span(logits))}};
  for (const NamedTensor& tensor : network.parameter_tensors()) {
    seen.push_back({tensor.name, "F32", tensor.shape, std::as_bytes(tensor.in(network.gradient()))});
  }
  for (const NamedTensor& tensor : network.buffer_tensors()) {
    seen.push_back({tensor.name, "F32", tensor.shape, std::as_bytes(tensor.in(network.batch_statistics()))});
  }
  replace_file(folder / "seen.safetensors", encode_safetensors(seen, {}));
  save_weights(network, folder / "saved.safetensors", batches_tracked);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  lockstep::probe({.model = words.at(1), .classes = std::stoi(words.at(2))}, words.at(3));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
