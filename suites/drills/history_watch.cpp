#include "suites/drills/history_watch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "lib/fail.hpp"
#include "lib/history/lines.hpp"
#include "lib/history/writer.hpp"
#include "lib/os/folder.hpp"

namespace lockstep::drill {
namespace {

/// A search reads all of /proc.
constexpr Seconds search_gap{0.02};
constexpr std::size_t longest_partial = std::size_t{64} << 20;

}  // namespace

std::vector<ProcessId> HistoryWatch::job_processes() const {
  std::vector<ProcessId> all = descendants();
  std::erase_if(all,
                [this](const ProcessId& process) { return std::ranges::count(unrelated_, process) > 0; });
  return all;
}

void HistoryWatch::poll(const std::function<void(const JobPosition&)>& on_step) {
  if (folder_.empty()) find_folder();
  if (folder_.empty()) return;
  read_lines(on_step);
  find_generation();
  read_lines(on_step);
}

// A process may hold an earlier run's history open to read it, so only one that it writes counts.
void HistoryWatch::find_folder() {
  if (!next_search_.passed()) return;
  next_search_ = Deadline(search_gap);
  for (const ProcessId& process : job_processes()) {
    for (const std::filesystem::path file : process.written_files()) {
      if (!history::parse_file_name(file)) continue;
      folder_ = file.parent_path();
      return;
    }
  }
}

void HistoryWatch::find_generation() {
  for (const std::filesystem::path& file : list_folder(folder_)) {
    const auto name = history::parse_file_name(file);
    if (!name || name->generation <= generation_) continue;
    generation_ = name->generation;
    file_ = Descriptor(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    partial_.clear();
    workers_.clear();
  }
}

void HistoryWatch::read_lines(const std::function<void(const JobPosition&)>& on_step) {
  std::array<char, 1 << 16> block;
  while (file_ && partial_.size() < longest_partial) {
    const ssize_t count = read(file_.get(), block.data(), block.size());
    if (count <= 0) return;
    partial_.append(block.data(), static_cast<std::size_t>(count));
    for (std::size_t end = 0; (end = partial_.find('\n')) != std::string::npos; partial_.erase(0, end + 1)) {
      if (const auto step = read_line(partial_.substr(0, end)))
        on_step({generation_, header_.rank, header_.ranks, *step});
    }
  }
}

std::optional<std::int64_t> HistoryWatch::read_line(std::string line) {
  // Python writes these, which are no JSON, in fields that are of no interest here.
  for (const std::string_view word : {"NaN", "Infinity"}) {
    for (std::size_t at = 0; (at = line.find(word, at)) != std::string::npos;)
      line.erase(at + 1, word.size() - 1)[at] = '0';
  }
  try {
    const JsonObject fields = JsonObject::parse(line);
    if (fields.text("kind") == "history") header_ = history::read_header(fields);
    if (fields.text("kind") == "commit") return fields.integer("step");
  } catch (const Error&) {
    // The auditor will say what is wrong with it.
  }
  return std::nullopt;
}

// A data loader that a worker forked has the file open too, and comes after it.
std::optional<ProcessId> HistoryWatch::worker(int rank) {
  for (const ProcessId& process : workers_.contains(rank) ? std::vector<ProcessId>() : job_processes()) {
    for (const std::filesystem::path file : process.written_files()) {
      const auto name = history::parse_file_name(file);
      if (name && name->generation == generation_ && file.parent_path() == folder_)
        workers_.emplace(name->rank, process);
    }
  }
  return workers_.contains(rank) ? std::optional(workers_.at(rank)) : std::nullopt;
}

}  // namespace lockstep::drill
