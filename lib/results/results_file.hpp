#pragma once

#include <map>
#include <string>

#include "lib/os/descriptor.hpp"
#include "lib/results/record.hpp"

namespace lockstep {

/// DIR/results.jsonl. Each record is one write, so a killed run leaves a readable file.
class ResultsFile {
 public:
  static constexpr int schema = 1;

  /// Makes the folder if need be. Refuses one that holds an earlier run.
  explicit ResultsFile(std::string folder);

  /// In a new folder under `parent`, named after the command and the time.
  static ResultsFile in_new_folder(const std::string& parent, std::string_view command);

  void append(const Record& record);
  [[nodiscard]] const std::string& folder() const { return folder_; }

 private:
  std::string folder_;
  Descriptor file_;
};

/// The tuning variables on an allow-list, without secrets.
std::map<std::string, std::string> recorded_variables();
JsonObject object_of(const std::map<std::string, std::string>& texts);

/// The `environment` record: this machine, and those variables.
Record describe_environment(std::string_view command);

}  // namespace lockstep
