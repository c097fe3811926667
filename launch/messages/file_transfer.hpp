// How the files that ranks write on other hosts reach the launcher's folder.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <set>

#include "launch/messages/connection.hpp"

namespace lockstep::launch {

/// Turns a folder's files into messages, and then only what has changed in them.
class Outbox {
 public:
  explicit Outbox(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Adds up to about `room` bytes of the named files, and the removal of any that has gone. False if more is
  /// left.
  bool collect(const std::set<std::string>& names, std::vector<Message>& messages, std::size_t room);
  /// The other side has that file, as it is now.
  void skip(const std::string& name);

 private:
  struct Transfer {
    /// Keeps a file that is replaced meanwhile whole, and its inode's number from being used again.
    Descriptor file;
    ino_t inode = 0;
    off_t offset = 0;
    bool is_complete = false;
  };

  bool collect_file(const std::string& name, std::vector<Message>& messages, std::size_t& room);

  std::filesystem::path folder_;
  std::map<std::string, Transfer> transfers_;
};

/// An agent's private folder, with its ranks' files and a copy of their records and output. It is removed
/// only once the launcher has it all.
class Spool {
 public:
  Spool();
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  /// Removes it if it holds nothing.
  ~Spool();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  /// What stands for Job::gather.
  [[nodiscard]] std::filesystem::path files() const { return folder_ / "files"; }
  [[nodiscard]] bool is_empty() const;

  void keep_record(std::string_view json) { keep(records_, json); }
  void keep_output(std::string_view line) { keep(output_, line); }
  /// Adds messages for what has changed in files(), up to about `room` bytes. False if more is left.
  bool collect(std::vector<Message>& messages, std::size_t room);
  /// A piece of a file from the launcher.
  void receive(const Message& message);
  void discard();

 private:
  struct Log {
    const char* name;
    Descriptor file;
    std::size_t bytes = 0;
  };

  void keep(Log& log, std::string_view line);

  std::filesystem::path folder_;
  Log records_{"records.jsonl"};
  Log output_{"output.txt"};
  Outbox outbox_{files()};
};

/// Applies one of an outbox's messages to a folder. `sender` keeps apart the unfinished
/// files of two agents. Refuses a name that leads out of the folder.
void gather(const std::filesystem::path& folder, const Message& message, int sender);

}  // namespace lockstep::launch
