#include "launch/messages/join_info.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/results/record.hpp"

namespace lockstep::launch {
namespace {

constexpr int invitation_version = 1;
constexpr std::string_view invitation_kind = "lockstep job";

/// A parser's own message might quote the token.
std::optional<Record> as_invitation(std::string_view text) {
  try {
    Record record = Record::parse(text);
    if (record.kind() == invitation_kind) return record;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
  return std::nullopt;
}

}  // namespace

std::string Invitation::text() const {
  Record record(invitation_kind);
  record.set("version", invitation_version).set("addresses", addresses).set("token", token);
  return record.set("ticket", ticket).set("patience", patience.count()).json() + '\n';
}

Invitation Invitation::parse(std::string_view text) {
  const auto record = as_invitation(text);
  if (!record) refuse("it is not what --job-file writes");
  if (record->integer("version") > invitation_version) refuse("a newer version of Lockstep wrote it");
  if (record->texts("addresses").empty()) refuse("it holds no address");
  return {record->texts("addresses"), record->text("token"), static_cast<int>(record->integer("ticket")),
          Seconds(record->number("patience"))};
}

JobFile::JobFile(std::string path, const Invitation& invitation)
    : path_(std::move(path)), text_(invitation.text()) {
  if (struct stat facts{}; lstat(path_.c_str(), &facts) == 0) {
    const auto held = S_ISREG(facts.st_mode) ? read_small_file(path_) : std::nullopt;
    if (!held || !(held->empty() || as_invitation(*held)))
      refuse("'{}' exists and is no job file, so it is not overwritten", path_);
  }
  // Only its owner can open what mkostemp makes.
  std::string partial = path_ + ".XXXXXX";
  const Descriptor file(mkostemp(partial.data(), O_CLOEXEC));
  if (file && write_fully(file.get(), text_) && std::rename(partial.c_str(), path_.c_str()) == 0) return;
  const int reason = errno;
  if (file) unlink(partial.c_str());
  refuse("cannot write the job file '{}': {}", path_, errno_text(reason));
}

JobFile::~JobFile() {
  if (read_small_file(path_) == text_) unlink(path_.c_str());
}

Invitation JobFile::read(const std::string& path) {
  struct stat facts {};
  const auto text = stat(path.c_str(), &facts) == 0 ? read_small_file(path) : std::nullopt;
  if (!text) {
    refuse("cannot read the job file '{}': {}{}", path, errno_text(errno),
           errno == ENOENT ? "; it exists only while its job runs" : "");
  }
  try {
    Invitation invitation = Invitation::parse(*text);
    if ((facts.st_mode & (S_IRWXG | S_IRWXO)) != 0)
      refuse("it holds the job's token and is open to other users; give it mode 600");
    return invitation;
  } catch (const Error& error) {
    refuse("cannot use the job file '{}': {}", path, error.what());
  }
}

}  // namespace lockstep::launch
