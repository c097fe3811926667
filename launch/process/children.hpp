#pragma once

#include <sys/wait.h>

#include <optional>
#include <vector>

namespace lockstep::launch {

/// A child ended, stopped or went on. `status` is waitpid's.
struct ChildChange {
  pid_t pid;
  int status;
};

struct ProcessEntry {
  pid_t pid;
  pid_t parent;
  pid_t group;
  bool is_stopped;
};

/// Those in /proc.
std::vector<ProcessEntry> all_processes();

inline bool has_ended(int status) { return WIFEXITED(status) || WIFSIGNALED(status); }

/// Never blocks. A child that has ended is reaped.
std::optional<ChildChange> next_child_change();

/// While it lives, this process adopts its orphaned descendants, so that one that left its process group
/// can still be found. When it goes, it kills and reaps every descendant that is younger than itself.
class Adoption {
 public:
  Adoption();
  Adoption(const Adoption&) = delete;
  Adoption& operator=(const Adoption&) = delete;
  ~Adoption();

  void end_all() const;
  /// Those that are its children now will be left alone.
  void spare_all();

 private:
  /// Such as the `tee` of a shell's `> >(tee log)`.
  std::vector<pid_t> older_;
  int was_adopting_ = 0;
};

}  // namespace lockstep::launch
