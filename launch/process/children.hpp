// This process's children and their descendants.
#pragma once

#include <sys/wait.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lockstep::launch {

/// A child ended, stopped or went on. `status` is waitpid's.
struct ChildChange {
  pid_t pid;
  int status;
};

/// What has become of any child since the last call. Those that have ended are reaped. Never blocks.
std::vector<ChildChange> reap_children();

inline bool has_ended(int status) { return WIFEXITED(status) || WIFSIGNALED(status); }
/// "exited with status 3", "was killed by SIGSEGV".
std::string describe_ending(int status);
/// "SIGSEGV".
std::string signal_name(int number);

struct ProcessEntry {
  pid_t pid;
  pid_t parent;
  pid_t group;
  /// In clock ticks since the machine started.
  std::int64_t start_time;
  bool is_stopped;
  /// It has ended, and is not yet reaped.
  bool is_zombie;
};

std::optional<ProcessEntry> find_process(pid_t pid);
/// Those in /proc.
std::vector<ProcessEntry> all_processes();

/// While it lives, this process adopts its orphaned descendants, so that one that left its process group
/// can still be found.
class Subreaper {
 public:
  Subreaper();
  Subreaper(const Subreaper&) = delete;
  Subreaper& operator=(const Subreaper&) = delete;
  ~Subreaper();

  /// Kills and reaps every descendant that is younger than this object.
  void kill_all() const;
  /// Those that are its children now will be left alone.
  void spare_all();

 private:
  /// Such as the `tee` of a shell's `> >(tee log)`.
  std::vector<pid_t> older_;
  int was_subreaper_ = 0;
};

}  // namespace lockstep::launch
