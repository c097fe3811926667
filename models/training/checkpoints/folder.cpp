#include "models/training/checkpoints/folder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/folder.hpp"
#include "lib/text.hpp"

namespace lockstep {
namespace {

/// The generation, then the step.
using WriteOrder = std::pair<std::int64_t, std::int64_t>;

std::string name_for(const WriteOrder& order) {
  return fmt::format("g{}-step{}.safetensors", order.first, order.second);
}

struct Listed {
  WriteOrder order;
  std::filesystem::path path;
  /// Left by a write that has not ended.
  bool is_partial;
};

std::optional<Listed> recognise(const std::filesystem::path& path) {
  const std::string name = path.filename();
  const std::size_t middle = name.find("-step");
  if (middle == std::string::npos || middle == 0) return std::nullopt;
  const std::size_t digits = middle + std::string_view("-step").size();
  const WriteOrder order{to_integer(name.substr(1, middle - 1)).value_or(-1),
                         to_integer(name.substr(digits, name.find('.') - digits)).value_or(-1)};
  const bool is_partial = name.starts_with(name_for(order)) && name.ends_with(".partial");
  if (name != name_for(order) && !is_partial) return std::nullopt;
  return Listed{order, path, is_partial};
}

/// The latest first.
std::vector<Listed> list_checkpoints(const std::string& folder) {
  std::vector<Listed> files;
  for (const std::filesystem::path& path : list_folder(folder)) {
    if (const auto file = recognise(path)) files.push_back(*file);
  }
  std::ranges::sort(files, std::greater(), &Listed::order);
  return files;
}

}  // namespace

std::string store_checkpoint(const std::string& folder, const Checkpoint& checkpoint) {
  const WriteOrder order{checkpoint.generation, checkpoint.steps};
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  std::vector<Listed> earlier = list_checkpoints(folder);
  std::erase_if(earlier, [&](const Listed& file) { return file.order >= order; });
  for (const Listed& file : earlier) {
    if (file.is_partial) std::filesystem::remove(file.path, ignored);
  }
  std::erase_if(earlier, [](const Listed& file) { return file.is_partial; });

  std::string path = std::filesystem::path(folder) / name_for(order);
  replace_file(path, encode_checkpoint(checkpoint));
  // The new name must outlast a power cut before an old one goes. Some file systems have no such call.
  const Descriptor names(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!names || (fsync(names.get()) != 0 && errno != EINVAL)) fail_system("flush '" + folder + "'");
  for (std::size_t i = 1; i < earlier.size(); ++i) std::filesystem::remove(earlier[i].path, ignored);
  return path;
}

std::optional<FoundCheckpoint> latest_checkpoint(const std::string& folder,
                                                 const std::function<void(const std::string&)>& on_bad) {
  for (const Listed& file : list_checkpoints(folder)) {
    try {
      if (!file.is_partial) return FoundCheckpoint{file.path, read_checkpoint(file.path)};
    } catch (const Error& error) {
      on_bad(error.what());
    }
  }
  return std::nullopt;
}

}  // namespace lockstep
