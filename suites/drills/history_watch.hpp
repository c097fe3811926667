// Follows a running job by its histories.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "lib/history/history.hpp"
#include "lib/milestone.hpp"
#include "lib/os/descriptor.hpp"
#include "suites/drills/process_id.hpp"

namespace lockstep::drill {

/// Finds the histories that processes below this one write, and reads their steps as they come.
class HistoryWatch {
 public:
  /// `unrelated` are below this process too, but no part of the job.
  explicit HistoryWatch(std::vector<ProcessId> unrelated) : unrelated_(std::move(unrelated)) {}

  /// Reads what is new, and passes on each step that the latest generation has finished.
  void poll(const std::function<void(const JobPosition&)>& on_step);

  /// The process of the job that holds that rank's history open, in the latest generation.
  [[nodiscard]] std::optional<ProcessId> worker(int rank);
  [[nodiscard]] std::int64_t generation() const { return generation_; }
  /// Empty until a process of the job has been seen with a history open.
  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] const history::Header& header() const { return header_; }

 private:
  [[nodiscard]] std::vector<ProcessId> job_processes() const;
  void find_folder();
  void find_generation();
  void read_lines(const std::function<void(const JobPosition&)>& on_step);
  /// The step, if it is a commit.
  std::optional<std::int64_t> read_line(std::string line);

  std::vector<ProcessId> unrelated_;
  Deadline next_search_{Seconds(0)};
  std::string folder_;
  std::int64_t generation_ = -1;
  /// One rank's history of that generation, and its last line as far as it has been written.
  Descriptor file_;
  std::string partial_;
  history::Header header_;
  /// Those of that generation that have been found, by rank.
  std::map<int, ProcessId> workers_;
};

}  // namespace lockstep::drill
