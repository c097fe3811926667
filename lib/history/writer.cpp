#include "lib/history/writer.hpp"

#include <fcntl.h>

#include <filesystem>

#include "lib/fail.hpp"
#include "lib/hash.hpp"
#include "lib/history/lines.hpp"
#include "lib/text.hpp"
#include "lib/token.hpp"

namespace lockstep::history {

Digest digest_of(std::string_view tensor, const void* data, std::size_t bytes) {
  return {std::string(tensor), fmt::format("{:016x}", digest(data, bytes))};
}

bool is_history_name(std::string_view name) {
  return name.starts_with("history-") && name.ends_with(".jsonl");
}

std::optional<FileName> parse_file_name(const std::string& path) {
  const std::filesystem::path name = std::filesystem::path(path).filename();
  const std::vector<std::string> parts = split(name.stem().string(), '-');
  if (!is_history_name(name.string()) || parts.size() != 3 || parts[1][0] != 'g' || parts[2][0] != 'r')
    return std::nullopt;
  const auto generation = to_integer(parts[1].substr(1));
  const auto rank = to_integer(parts[2].substr(1));
  if (!generation || !rank || *generation > largest_count || *rank >= most_ranks) return std::nullopt;
  return FileName{*generation, static_cast<int>(*rank)};
}

Writer::Writer(const std::string& folder, const Header& header)
    : path_(fmt::format("{}/history-g{}-r{}.jsonl", folder, header.generation, header.rank)) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) refuse("cannot make the folder '{}' for histories: {}", folder, error.message());
  file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666));
  if (!file_ && errno == EEXIST) {
    refuse("'{}' is the history of an earlier run; use another folder, or a later generation", path_);
  }
  if (!file_) refuse("cannot write '{}': {}", path_, errno_text(errno));
  append(to_line(header).set("id", random_token()));
}

void Writer::write(const Intent& intent) { append(to_line(intent)); }
void Writer::write(const Commit& commit) { append(to_line(commit)); }
void Writer::finish() { append(line_of_kind("end")); }

void Writer::append(const JsonObject& line) {
  // A line after one that was cut short would make the whole file unreadable.
  if (!error_.empty() || write_fully(file_.get(), line.json() + "\n")) return;
  error_ = fmt::format("cannot write '{}': {}", path_, errno_text(errno));
}

}  // namespace lockstep::history
