// What an agent needs to find its launcher. It holds the token, so it travels only by standard input or in a
// file that no other user can read.
#pragma once

#include <string>
#include <vector>

#include "lib/deadline.hpp"

namespace lockstep::launch {

/// It is JSON with a version of its own, since people read a job file and copy it between hosts.
struct JoinInfo {
  /// One line.
  [[nodiscard]] std::string text() const;
  static JoinInfo parse(std::string_view text);

  /// "address:port", to be tried in order.
  std::vector<std::string> addresses;
  std::string token;
  /// Which of the agents that the launcher started this is for; -1 for one that joins by itself.
  int ticket = -1;
  /// How long to try.
  Seconds timeout{10};
};

/// A JoinInfo in a file, for as long as this lives.
class JobFile {
 public:
  /// Replaces only the file of an earlier job.
  JobFile(std::string path, const JoinInfo& info);
  JobFile(const JobFile&) = delete;
  JobFile& operator=(const JobFile&) = delete;
  ~JobFile();

  /// Refuses one that other users can read or write.
  static JoinInfo read(const std::string& path);

 private:
  std::string path_;
  std::string text_;
};

}  // namespace lockstep::launch
