#pragma once

#include "launch/messages/file_transfer.hpp"

namespace lockstep::launch {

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

  void keep_record(std::string_view json) { append(records_, json); }
  void keep_output(std::string_view line) { append(output_, line); }
  /// Adds what has changed in files(), up to about `room` bytes. False if more is left.
  bool collect(std::vector<FilePiece>& pieces, std::size_t room);
  /// From the launcher.
  void receive(const FilePiece& piece);
  void discard();

 private:
  struct Log {
    const char* name;
    Descriptor file;
    std::size_t bytes = 0;
  };

  void append(Log& log, std::string_view line);

  std::filesystem::path folder_;
  Log records_{"records.jsonl"};
  Log output_{"output.txt"};
  FileSender sender_{files()};
};

}  // namespace lockstep::launch
