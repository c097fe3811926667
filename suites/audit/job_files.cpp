#include "suites/audit/job_files.hpp"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "lib/fail.hpp"
#include "lib/history/reader.hpp"
#include "lib/history/writer.hpp"
#include "suites/audit/audit.hpp"

namespace lockstep::audit {
namespace {

namespace fs = std::filesystem;

template <class Iterator>
std::set<fs::path> history_files(const std::string& folder) {
  std::set<fs::path> files;
  try {
    if (fs::is_regular_file(folder))
      refuse("'{}' is a file; give the folder that holds all ranks' histories", folder);
    for (const fs::directory_entry& entry : Iterator(folder)) {
      if (history::is_history_name(entry.path().filename().string()) && entry.is_regular_file())
        files.insert(entry.path());
    }
  } catch (const fs::filesystem_error& error) {
    refuse("cannot read the folder '{}': {}", error.path1().empty() ? folder : error.path1().string(),
           error.code().message());
  }
  if (files.empty()) {
    refuse("'{}' holds no history-*.jsonl; give a folder that `lockstep train --out` or a recorder wrote",
           folder);
  }
  return files;
}

void add_file(Generation& generation, const std::string& path, history::Header header) {
  const auto [other, is_new] = generation.files.emplace(header.rank, path);
  if (!is_new) {
    refuse("'{}' and '{}' both hold rank {} of generation {}; a folder takes one job", other->second, path,
           header.rank, header.generation);
  }
  if (generation.files.size() > 1 && header.ranks != generation.job.ranks) {
    refuse("'{}' has {} ranks in generation {}, but '{}' has {}; a folder takes one job", path, header.ranks,
           header.generation, generation.files.at(generation.job.rank), generation.job.ranks);
  }
  header.state = {};
  if (other == generation.files.begin()) generation.job = std::move(header);
}

/// A first step that only some ranks committed was not made: the job died as it started.
bool made_steps(const Generation& generation) {
  if (generation.job.first_step > 1) return true;
  int committed = 0;
  for (const auto& [rank, path] : generation.files) {
    history::Reader reader(path);
    while (const std::optional<history::Step> step = reader.next()) {
      if (step->commit && (step->number > 1 || ++committed == generation.job.ranks)) return true;
    }
  }
  return false;
}

/// A copy may have been taken while the job ran.
bool one_begins_the_other(const std::string& a, const std::string& b) {
  history::LineReader ours(a, history::longest_line);
  history::LineReader theirs(b, history::longest_line);
  for (;;) {
    const auto line = ours.next();
    const auto other = theirs.next();
    if (!line || !other) return true;
    if (!line->starts_with(*other) && !other->starts_with(*line)) return false;
  }
}

}  // namespace

std::vector<std::string> find_jobs(const std::string& folder) {
  std::set<std::string> jobs;
  for (const fs::path& file : history_files<fs::recursive_directory_iterator>(folder))
    jobs.insert(file.parent_path());
  return {jobs.begin(), jobs.end()};
}

std::vector<Generation> surviving_generations(const std::string& folder) {
  std::map<std::int64_t, Generation, std::greater<>> latest_first;
  for (const fs::path& file : history_files<fs::directory_iterator>(folder)) {
    const history::Reader reader(file);
    if (const auto& header = reader.header()) add_file(latest_first[header->generation], file, *header);
  }
  std::vector<Generation> survivors;
  bool next_begins_anew = false;
  for (auto& [number, generation] : latest_first) {
    const bool was_lost =
        std::exchange(next_begins_anew, generation.job.first_step == 1 && !generation.job.restored);
    if (!survivors.empty()) {
      if (was_lost && survivors.back().abandoned.empty() && made_steps(generation))
        survivors.back().abandoned = generation.files;
      if (generation.job.first_step >= survivors.back().job.first_step) continue;
      generation.rolled_back_from = survivors.back().job.first_step;
    }
    survivors.push_back(std::move(generation));
  }
  std::reverse(survivors.begin(), survivors.end());
  return survivors;
}

bool is_same_recording(const Generation& a, const Generation& b) {
  if (!a.job.id.empty() || !b.job.id.empty()) return a.job.id == b.job.id;
  return std::ranges::equal(a.files, b.files, [](const auto& ours, const auto& theirs) {
    return one_begins_the_other(ours.second, theirs.second);
  });
}

}  // namespace lockstep::audit
