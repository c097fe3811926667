#include "models/training/checkpoints/resume.hpp"

#include "lib/fail.hpp"
#include "lib/history/writer.hpp"
#include "lib/os/folder.hpp"

namespace lockstep {

namespace fs = std::filesystem;

FoundCheckpoint find_checkpoint(const std::string& given,
                                const std::function<void(const std::string&)>& on_bad) {
  std::error_code error;
  if (!fs::is_directory(given, error)) return {given, read_checkpoint(given)};
  const fs::path inner = fs::path(given) / checkpoint_folder;
  bool saw_bad = false;
  auto found = latest_checkpoint(fs::is_directory(inner, error) ? inner.string() : given,
                                 [&](const std::string& cause) {
                                   saw_bad = true;
                                   on_bad(cause);
                                 });
  if (found) return std::move(*found);
  if (saw_bad) refuse("none of the checkpoints in '{}' can be used", given);
  refuse("'{}' holds no checkpoint; a run writes them with --checkpoint-every or --min-ranks", given);
}

void prepare_resume(const FoundCheckpoint& found, TrainingConfig& config) {
  std::error_code error;
  const fs::path folder = fs::absolute(found.path, error).lexically_normal().parent_path();
  std::int64_t last = found.checkpoint.generation;
  if (folder.filename() == checkpoint_folder) {
    for (const fs::path& file : list_folder(folder.parent_path())) {
      const auto name = history::parse_file_name(file);
      if (!name) continue;
      last = std::max(last, name->generation);
      if (!fs::copy_file(file, config.history / file.filename(), error)) {
        fail(ErrorCode::aborted, "cannot copy '{}' to '{}': {}", file.string(), config.history,
             error.message());
      }
    }
  }
  config.recovery.resume = store_checkpoint(config.recovery.checkpoints, found.checkpoint);
  config.recovery.generation = last + 1;
}

}  // namespace lockstep
