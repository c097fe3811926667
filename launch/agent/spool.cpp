#include "launch/agent/spool.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/results/secrets.hpp"

namespace lockstep::launch {
namespace {

namespace fs = std::filesystem;

/// A log starts afresh past this, and its predecessor stays as NAME.old.
constexpr std::size_t longest_log = std::size_t{64} << 20;

std::set<std::string> finished_files_in(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->is_regular_file(error) && entry->path().extension() != ".partial")
      names.insert(entry->path().lexically_relative(folder));
  }
  return names;
}

fs::path make_spool() {
  std::string name = fs::absolute(environment_variable("TMPDIR").value_or("/tmp")) / "lockstep-spool-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail_system("make the folder " + name);
  return name;
}

}  // namespace

Spool::Spool() : folder_(make_spool()) { fs::create_directory(files()); }

Spool::~Spool() {
  if (is_empty()) discard();
}

bool Spool::is_empty() const { return finished_files_in(folder_).empty(); }

void Spool::discard() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

// It is only a copy, so a full disk does not end the job.
void Spool::append(Log& log, std::string_view line) {
  const std::string path = folder_ / log.name;
  if (log.bytes > longest_log) {
    std::rename(path.c_str(), (path + ".old").c_str());
    log = {log.name};
  }
  if (!log.file) log.file = Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  write_fully(log.file.get(), (&log == &records_ ? mask_json(line) : mask_secrets(line)) + '\n');
  log.bytes += line.size() + 1;
}

bool Spool::collect(std::vector<FilePiece>& pieces, std::size_t room) {
  return sender_.collect(finished_files_in(files()), pieces, room);
}

void Spool::receive(const FilePiece& piece) {
  write_piece(files(), piece, 0);
  if (piece.is_last) sender_.skip(piece.name);
}

}  // namespace lockstep::launch
