#include "launch/messages/file_transfer.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/fail.hpp"

namespace lockstep::launch {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t piece_bytes = std::size_t{256} << 10;

bool grows(std::string_view name) { return name.ends_with(".jsonl"); }

}  // namespace

void FileSender::skip(const std::string& name) {
  Descriptor file(open((folder_ / name).c_str(), O_RDONLY | O_CLOEXEC));
  if (struct stat facts{}; fstat(file.get(), &facts) == 0)
    transfers_[name] = {std::move(file), facts.st_ino, facts.st_size, true};
}

bool FileSender::collect(const std::set<std::string>& names, std::vector<FilePiece>& pieces,
                         std::size_t room) {
  for (const std::string& name : names) {
    if (!collect_file(name, pieces, room)) return false;
  }
  // Last, so that a file goes only once its successor has arrived.
  std::erase_if(transfers_, [&](const auto& entry) {
    const bool is_gone = access((folder_ / entry.first).c_str(), F_OK) != 0 && errno == ENOENT;
    if (is_gone) pieces.push_back({.name = entry.first, .is_removed = true});
    return is_gone;
  });
  return true;
}

bool FileSender::collect_file(const std::string& name, std::vector<FilePiece>& pieces, std::size_t& room) {
  const fs::path path = folder_ / name;
  Transfer& transfer = transfers_[name];
  struct stat facts {};
  if (!transfer.file ||
      (transfer.is_complete && stat(path.c_str(), &facts) == 0 && facts.st_ino != transfer.inode)) {
    transfer = {Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC))};
    if (!transfer.file && errno == ENOENT) return true;
  }
  if (fstat(transfer.file.get(), &facts) != 0) fail_system("read " + path.string());
  transfer.inode = facts.st_ino;
  while (transfer.offset < facts.st_size || !transfer.is_complete) {
    if (room == 0) return false;
    std::string bytes(std::clamp<off_t>(facts.st_size - transfer.offset, 0, piece_bytes), '\0');
    const ssize_t got = pread(transfer.file.get(), bytes.data(), bytes.size(), transfer.offset);
    if (got != std::ssize(bytes)) fail_system("read " + path.string());
    room -= std::min(room, bytes.size());
    transfer.is_complete = transfer.offset + got >= facts.st_size;
    pieces.push_back({name, transfer.offset, std::move(bytes), transfer.is_complete});
    transfer.offset += got;
  }
  // It may have been replaced while it was under way.
  return stat(path.c_str(), &facts) != 0 || facts.st_ino == transfer.inode;
}

void write_piece(const fs::path& folder, const FilePiece& piece, int sender) {
  const fs::path name = fs::path(piece.name).lexically_normal();
  if (folder.empty() || name.empty() || name.is_absolute() || *name.begin() == ".." ||
      name == "results.jsonl")
    refuse("the file '{}' has no place among the results", name.string());
  const std::string path = folder / name;
  const std::string written = grows(path) ? path : fmt::format("{}.{}.partial", path, sender);
  if (piece.is_removed) {
    unlink(written.c_str());
    unlink(path.c_str());
    return;
  }
  std::error_code ignored;
  if (piece.offset == 0) fs::create_directories((folder / name).parent_path(), ignored);
  const Descriptor file(
      open(written.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (piece.offset == 0 ? O_TRUNC : 0), 0666));
  const bool is_whole = piece.is_last && written != path;
  if (!file || lseek(file.get(), piece.offset, SEEK_SET) < 0 || !write_fully(file.get(), piece.bytes) ||
      (is_whole && (fsync(file.get()) != 0 || std::rename(written.c_str(), path.c_str()) != 0))) {
    fail_system(fmt::format("write '{}'", path));
  }
}

}  // namespace lockstep::launch
