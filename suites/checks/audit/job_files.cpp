#include "suites/checks/audit/job_files.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "lib/fail.hpp"
#include "lib/history/reader.hpp"
#include "suites/checks/audit/audit.hpp"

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
      const std::string name = entry.path().filename();
      if (name.starts_with("history-") && name.ends_with(".jsonl") && entry.is_regular_file())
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
  for (auto& [number, generation] : latest_first) {
    if (!survivors.empty()) {
      if (generation.job.first_step >= survivors.back().job.first_step) {
        ++survivors.back().replaced;
        continue;
      }
      generation.rolled_back_from = survivors.back().job.first_step;
    }
    survivors.push_back(std::move(generation));
  }
  std::reverse(survivors.begin(), survivors.end());
  return survivors;
}

}  // namespace lockstep::audit
