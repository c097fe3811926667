#include "launch/messages/join_info.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/fail.hpp"
#include "lib/json_object.hpp"
#include "lib/os/descriptor.hpp"

namespace lockstep::launch {
namespace {

constexpr int job_file_version = 1;
constexpr std::string_view job_file_kind = "lockstep job";

/// A parser's own message might quote the token.
std::optional<JsonObject> as_job_file(std::string_view text) {
  try {
    JsonObject object = JsonObject::parse(text);
    if (object.text("kind") == job_file_kind) return object;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
  return std::nullopt;
}

}  // namespace

std::string JoinInfo::text() const {
  JsonObject object;
  object.set("kind", job_file_kind)
      .set("version", job_file_version)
      .set("addresses", addresses)
      .set("token", token);
  return object.set("ticket", ticket).set("patience", timeout.count()).json() + '\n';
}

JoinInfo JoinInfo::parse(std::string_view text) {
  const auto object = as_job_file(text);
  if (!object) refuse("it is not what --job-file writes");
  if (object->integer("version") > job_file_version) refuse("a newer version of Lockstep wrote it");
  if (object->texts("addresses").empty()) refuse("it holds no address");
  return {object->texts("addresses"), object->text("token"), static_cast<int>(object->integer("ticket")),
          Seconds(object->number("patience"))};
}

JobFile::JobFile(std::string path, const JoinInfo& info) : path_(std::move(path)), text_(info.text()) {
  if (struct stat facts{}; lstat(path_.c_str(), &facts) == 0) {
    const auto held = S_ISREG(facts.st_mode) ? read_small_file(path_) : std::nullopt;
    if (!held || !(held->empty() || as_job_file(*held)))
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

JoinInfo JobFile::read(const std::string& path) {
  struct stat facts {};
  const auto text = stat(path.c_str(), &facts) == 0 ? read_small_file(path) : std::nullopt;
  if (!text) {
    refuse("cannot read the job file '{}': {}{}", path, errno_text(errno),
           errno == ENOENT ? "; it exists only while its job runs" : "");
  }
  try {
    JoinInfo info = JoinInfo::parse(*text);
    if ((facts.st_mode & (S_IRWXG | S_IRWXO)) != 0)
      refuse("it holds the job's token and is open to other users; give it mode 600");
    return info;
  } catch (const Error& error) {
    refuse("cannot use the job file '{}': {}", path, error.what());
  }
}

}  // namespace lockstep::launch
