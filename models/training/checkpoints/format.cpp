#include "models/training/checkpoints/format.hpp"

#include <algorithm>

#include "lib/fail.hpp"
#include "lib/hash.hpp"
#include "lib/text.hpp"
#include "models/nn/safetensors.hpp"

namespace lockstep {
namespace {

constexpr const char* version_key = "lockstep_checkpoint";

struct StoredArray {
  std::string_view name;
  std::vector<float> Checkpoint::*values;
};
constexpr std::array<StoredArray, 3> stored_arrays{{{"parameters", &Checkpoint::parameters},
                                                    {"buffers", &Checkpoint::buffers},
                                                    {"moments", &Checkpoint::moments}}};

template <class Kept, class Visit>
void each_counter(Kept& c, Visit visit) {
  visit("generation", c.generation);
  visit("total_steps", c.total_steps);
  visit("steps", c.steps);
  visit("updates", c.updates);
  visit("earlier_batches", c.earlier_batches);
  visit("ranks", c.last_step.ranks);
  visit("skips_in_a_row", c.last_step.skips_in_a_row);
}

std::string checksum_of(const std::string& run, const std::vector<StoredTensor>& tensors) {
  std::uint64_t sum = digest(run.data(), run.size());
  for (const StoredTensor& tensor : tensors) sum = digest(tensor.bytes.data(), tensor.bytes.size(), sum);
  return digest_text(sum);
}

std::string entry_of(const SafetensorsFile& file, const char* key) {
  const auto found = file.metadata().find(key);
  return found == file.metadata().end() ? "" : found->second;
}

Checkpoint decode_checkpoint(const SafetensorsFile& file) {
  const auto version = to_integer(entry_of(file, version_key));
  if (!version || *version < 1) refuse("is no checkpoint; a file of weights goes to --init");
  if (*version > Checkpoint::version) {
    refuse("is a checkpoint of version {}, and this Lockstep reads up to {}", *version, Checkpoint::version);
  }
  std::vector<StoredTensor> tensors;
  for (const StoredArray& array : stored_arrays) {
    const auto found = std::ranges::find(file.tensors(), array.name, &StoredTensor::name);
    if (found == file.tensors().end() || found->dtype != "F32") {
      refuse("is damaged: it has no float32 tensor '{}'", array.name);
    }
    tensors.push_back(*found);
  }
  const std::string text = entry_of(file, "run");
  if (checksum_of(text, tensors) != entry_of(file, "checksum")) refuse("is damaged: its checksum is wrong");

  const JsonObject run = JsonObject::parse(text);
  Checkpoint checkpoint{.settings = run.object("settings"), .data_digest = run.text("data_digest")};
  checkpoint.last_step.loss = run.number("loss");
  each_counter(checkpoint, [&](std::string_view key, std::int64_t& value) {
    value = run.integer(key);
    if (value < 0 || value > INT64_MAX / 2) refuse("has {} of {}, which is out of range", key, value);
  });
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    std::vector<float>& values = checkpoint.*stored_arrays[i].values;
    values.resize(tensors[i].bytes.size() / sizeof(float));
    convert_to_float(tensors[i], values);
  }
  return checkpoint;
}

}  // namespace

std::string encode_checkpoint(const Checkpoint& checkpoint) {
  JsonObject run;
  each_counter(checkpoint, [&](std::string_view key, std::int64_t value) { run.set(key, value); });
  run.set("loss", checkpoint.last_step.loss).set("data_digest", checkpoint.data_digest);
  const std::string text = run.set("settings", checkpoint.settings).json();
  std::vector<StoredTensor> tensors;
  for (const auto& [name, member] : stored_arrays) {
    const std::span values(checkpoint.*member);
    tensors.push_back({std::string(name), "F32", {std::ssize(values)}, std::as_bytes(values)});
  }
  return encode_safetensors(tensors, {{version_key, std::to_string(Checkpoint::version)},
                                      {"run", text},
                                      {"checksum", checksum_of(text, tensors)}});
}

Checkpoint read_checkpoint(const std::filesystem::path& file) {
  const SafetensorsFile stored(file);
  try {
    return decode_checkpoint(stored);
  } catch (const Error& error) {
    refuse("{}: {}", file.string(), error.what());
  }
}

}  // namespace lockstep
