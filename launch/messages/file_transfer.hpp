// How files travel between the launcher's folder and its agents' spools.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <set>

#include "launch/messages/protocol.hpp"

namespace lockstep::launch {

/// Turns a folder's files into pieces, and then only what has changed in them.
class FileSender {
 public:
  explicit FileSender(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Adds up to about `room` bytes of the named files, and the removal of any that has gone. False if more is
  /// left.
  bool collect(const std::set<std::string>& names, std::vector<FilePiece>& pieces, std::size_t room);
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

  bool collect_file(const std::string& name, std::vector<FilePiece>& pieces, std::size_t& room);

  std::filesystem::path folder_;
  std::map<std::string, Transfer> transfers_;
};

/// Applies a piece to a folder. `sender` keeps apart the unfinished
/// files of two agents. Refuses a name that leads out of the folder.
void write_piece(const std::filesystem::path& folder, const FilePiece& piece, int sender);

}  // namespace lockstep::launch
