#include "collectives/training/layout.hpp"

#include "lib/fail.hpp"
#include "lib/hash.hpp"
#include "lib/names.hpp"

namespace lockstep {
namespace {

void require_same(Communicator& comm, const std::vector<SharedSetting>& settings) {
  // A sum is the one reduction that every method has. Forty bits leave it room.
  std::vector<std::int64_t> own;
  own.reserve(settings.size());
  for (const SharedSetting& setting : settings) {
    own.push_back(static_cast<std::int64_t>(digest(setting.value.data(), setting.value.size()) >> 24));
  }
  std::vector<std::int64_t> totals(own.size());
  comm.all_reduce(own, totals);
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (totals[i] == own[i] * comm.size()) continue;
    fail(ErrorCode::mismatch, "the ranks differ in {}: rank {} has {}", settings[i].name, comm.rank(),
         settings[i].value);
  }
}

}  // namespace

std::string_view name_of(Compression compression) {
  if (compression == Compression::none) return "none";
  return compression == Compression::float16 ? "float16" : "bfloat16";
}

Memory memory_of(std::span<const Buffer> tensors) {
  std::optional<Memory> memory;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Buffer& tensor = tensors[i];
    if (tensor.count() == 0) continue;
    if (tensor.data() == nullptr) refuse("tensor {} is a null pointer", i);
    if (reinterpret_cast<std::uintptr_t>(tensor.data()) % size_of(tensor.type()) != 0) {
      refuse("tensor {} does not start on a multiple of its element's size", i);
    }
    if (memory && memory != tensor.memory()) {
      refuse("tensor {} is {}, and those before it are not", i,
             tensor.memory() == Memory::device ? "on the device" : "in host memory");
    }
    memory = tensor.memory();
  }
  return memory.value_or(Memory::host);
}

void require_same_layout(Communicator& comm, std::span<const Buffer> tensors, const BucketOptions& options,
                         std::vector<SharedSetting> settings) {
  settings.insert(settings.begin(), {{"the number of tensors", std::to_string(tensors.size())},
                                     {"the tensors' memory",
                                      memory_of(tensors) == Memory::device ? "the device's" : "the host's"},
                                     {"the buckets' bytes", std::to_string(options.bytes)},
                                     {"overlap", options.overlap ? "true" : "false"}});
  require_same(comm, settings);
  if (tensors.empty()) return;

  std::vector<SharedSetting> shapes;
  shapes.reserve(tensors.size());
  for (const Buffer& tensor : tensors) {
    shapes.push_back({fmt::format("tensor {}", shapes.size()),
                      fmt::format("{} elements of {}", tensor.count(), name_of(tensor.type()))});
  }
  require_same(comm, shapes);
}

}  // namespace lockstep
