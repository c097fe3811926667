#pragma once

#include <optional>
#include <string>

#include "lib/history/history.hpp"
#include "lib/json_object.hpp"
#include "lib/os/descriptor.hpp"

namespace lockstep::history {

/// XXH3 of a tensor's bytes, in hexadecimal.
Digest digest_of(std::string_view tensor, const void* data, std::size_t bytes);

/// Whether a file of this name holds a history. Only its header says for sure whose it is.
bool is_history_name(std::string_view name);

struct FileName {
  std::int64_t generation = 0;
  int rank = 0;
};
/// Nothing unless the file is named as a Writer names it.
std::optional<FileName> parse_file_name(const std::string& path);

/// Writes FOLDER/history-gGENERATION-rRANK.jsonl. Each line is one write, so a killed rank loses nothing that
/// it had recorded. After a reset, make a new one. For one thread at a time.
class Writer {
 public:
  /// Makes the folder if need be. Refuses to overwrite a history.
  Writer(const std::string& folder, const Header& header);

  // A full disk does not take the job down: recording stops, and error() says why.
  void write(const Intent& intent);
  void write(const Commit& commit);
  /// Says that this rank ran all the steps it meant to. Not for a rank that fails, leaves or is reset.
  void finish();

  /// Empty while all is well.
  [[nodiscard]] const std::string& error() const { return error_; }

 private:
  void append(const JsonObject& line);

  std::string path_;
  Descriptor file_;
  std::string error_;
};

}  // namespace lockstep::history
