#include "lib/results/results_file.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <filesystem>

#include "lib/fail.hpp"
#include "lib/kernels/simd.hpp"
#include "lib/os/folder.hpp"
#include "lib/os/machine.hpp"
#include "lib/results/secrets.hpp"

namespace lockstep {
namespace {

/// True when this call made it.
bool make_folder(const std::string& folder) {
  std::error_code error;
  const bool made = std::filesystem::create_directories(folder, error);
  if (error) refuse("cannot make the folder '{}' for results: {}", folder, error.message());
  return made;
}

/// Whether it has what a run leaves beside its results. The folder of checkpoints may have been made ready,
/// as a link to another disk.
bool holds_products(const std::filesystem::path& folder) {
  for (const std::filesystem::path& file : list_folder(folder / "checkpoints")) {
    if (file.extension() == ".safetensors") return true;
  }
  std::error_code error;
  return exists(folder / "report.html", error) || exists(folder / "weights.safetensors", error);
}

}  // namespace

ResultsFile::ResultsFile(std::string folder) : folder_(std::move(folder)) {
  make_folder(folder_);
  const std::string path = folder_ + "/results.jsonl";
  const bool is_taken = holds_products(folder_);
  if (!is_taken)
    file_ = Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666));
  if (is_taken || (!file_ && errno == EEXIST)) {
    refuse("'{}' holds an earlier run, which is never overwritten; give --out another folder", folder_);
  }
  if (!file_) refuse("cannot write '{}': {}", path, errno_text(errno));
}

ResultsFile ResultsFile::in_new_folder(const std::string& parent, std::string_view command) {
  const std::string stem =
      fmt::format("{}/{:%Y%m%d-%H%M%S}-{}", parent, fmt::gmtime(std::time(nullptr)), command);
  std::string folder = stem;
  for (int attempt = 2; !make_folder(folder); ++attempt) folder = fmt::format("{}-{}", stem, attempt);
  return ResultsFile(folder);
}

void ResultsFile::append(const Record& record) {
  if (!write_fully(file_.get(), mask_json(record.json()) + "\n"))
    fail_system("write results in '" + folder_ + "'");
}

std::map<std::string, std::string> recorded_variables() {
  std::map<std::string, std::string> variables;
  for (const auto& [name, value] : tuning_variables()) {
    if (!is_secret_name(name)) variables[name] = mask_secrets(value);
  }
  return variables;
}

JsonObject object_of(const std::map<std::string, std::string>& texts) {
  JsonObject object;
  for (const auto& [name, text] : texts) object.set(name, text);
  return object;
}

Record describe_environment(std::string_view command) {
  return Record("environment")
      .set("schema", ResultsFile::schema)
      .set("lockstep_version", LOCKSTEP_VERSION)
      .set("command", command)
      .set("started", fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr))))
      .set("host", host_name())
      .set("cpu", cpu_model())
      .set("cores", usable_cores())
      .set("memory_bytes", total_memory())
      .set("os", kernel_release())
      .set("simd", kernels().name)
      .set("variables", object_of(recorded_variables()));
}

}  // namespace lockstep
