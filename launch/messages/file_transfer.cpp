#include "launch/messages/file_transfer.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/results/secrets.hpp"

namespace lockstep::launch {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t piece_bytes = std::size_t{256} << 10;
/// A log starts afresh past this, and its predecessor stays as NAME.old.
constexpr std::size_t longest_log = std::size_t{64} << 20;

bool grows(std::string_view name) { return name.ends_with(".jsonl"); }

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
void Spool::keep(Log& log, std::string_view line) {
  const std::string path = folder_ / log.name;
  if (log.bytes > longest_log) {
    std::rename(path.c_str(), (path + ".old").c_str());
    log = {log.name};
  }
  if (!log.file) log.file = Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  write_fully(log.file.get(), (&log == &records_ ? mask_json(line) : mask_secrets(line)) + '\n');
  log.bytes += line.size() + 1;
}

bool Spool::collect(std::vector<Message>& messages, std::size_t room) {
  return outbox_.collect(finished_files_in(files()), messages, room);
}

void Spool::receive(const Message& message) {
  gather(files(), message, 0);
  if (message.head.has("last") && message.head.flag("last")) outbox_.skip(message.head.text("name"));
}

void Outbox::skip(const std::string& name) {
  Descriptor file(open((folder_ / name).c_str(), O_RDONLY | O_CLOEXEC));
  if (struct stat facts{}; fstat(file.get(), &facts) == 0)
    transfers_[name] = {std::move(file), facts.st_ino, facts.st_size, true};
}

bool Outbox::collect(const std::set<std::string>& names, std::vector<Message>& messages, std::size_t room) {
  for (const std::string& name : names) {
    if (!collect_file(name, messages, room)) return false;
  }
  // Last, so that a file goes only once its successor has arrived.
  std::erase_if(transfers_, [&](const auto& entry) {
    const bool is_gone = access((folder_ / entry.first).c_str(), F_OK) != 0 && errno == ENOENT;
    if (is_gone) messages.push_back({Record("file").set("name", entry.first).set("removed", true)});
    return is_gone;
  });
  return true;
}

bool Outbox::collect_file(const std::string& name, std::vector<Message>& messages, std::size_t& room) {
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
    Record head = Record("file").set("name", name).set("offset", transfer.offset);
    messages.push_back({head.set("last", transfer.is_complete), std::move(bytes)});
    transfer.offset += got;
  }
  // It may have been replaced while it was under way.
  return stat(path.c_str(), &facts) != 0 || facts.st_ino == transfer.inode;
}

void gather(const fs::path& folder, const Message& message, int sender) {
  const fs::path name = fs::path(message.head.text("name")).lexically_normal();
  if (folder.empty() || name.empty() || name.is_absolute() || *name.begin() == ".." ||
      name == "results.jsonl")
    refuse("the file '{}' has no place among the results", name.string());
  const std::string path = folder / name;
  const std::string written = grows(path) ? path : fmt::format("{}.{}.partial", path, sender);
  if (message.head.has("removed")) {
    unlink(written.c_str());
    unlink(path.c_str());
    return;
  }
  const off_t offset = message.head.integer("offset");
  std::error_code ignored;
  if (offset == 0) fs::create_directories((folder / name).parent_path(), ignored);
  const Descriptor file(
      open(written.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (offset == 0 ? O_TRUNC : 0), 0666));
  const bool is_whole = message.head.flag("last") && written != path;
  if (!file || lseek(file.get(), offset, SEEK_SET) < 0 || !write_fully(file.get(), message.body) ||
      (is_whole && (fsync(file.get()) != 0 || std::rename(written.c_str(), path.c_str()) != 0))) {
    fail_system(fmt::format("write '{}'", path));
  }
}

}  // namespace lockstep::launch
