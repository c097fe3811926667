// The one place that reads what someone else's launcher tells a rank through its environment.
#pragma once

#include <optional>
#include <string>

namespace lockstep::detail {

struct ForeignLaunch {
  /// False if the library of this name surely cannot learn its world from it.
  [[nodiscard]] bool suits(const std::string& library) const;

  /// For messages, such as "srun".
  std::string name;
  int rank = 0;
  int size = 1;
  /// The same on all of this job's hosts, and on no other job that runs now. Empty if it tells nothing such.
  std::string job;
  /// If all ranks are on this host: what sets this start of the job apart from all others here. Else empty.
  std::string local_job;
  /// Rank 0's host, if it tells.
  std::string first_host;
  /// Whether Open MPI, or an MPI with MPICH's ABI, can learn its world from it.
  bool suits_open_mpi = false;
  bool suits_mpich = false;
};

/// The innermost of Open MPI's mpirun, Hydra's mpiexec, srun, Cray PALS, torchrun and whatever sets their
/// variables, if it started this process as one of several. Nothing under our own launcher. Refuses bad
/// variables.
std::optional<ForeignLaunch> foreign_launch();

/// For a process that is about to run alone: refuses if a launcher that we cannot follow started others.
void refuse_unknown_launcher();
/// For a rank that is about to form a world of one: refuses a WORLD_SIZE that promises more.
void refuse_larger_world_size();

/// Unsets that launcher's variables. A vendor's launcher that we start would take itself for a part of it.
void forget_foreign_launch();

/// Under a vendor's launcher that we started: the rank that it gave this process.
int rank_from_vendor();
/// The connection that Hydra gave this process, or -1.
int descriptor_to_hydra();

bool is_under_our_launcher();
/// Whether any launcher, ours included, has spread the work already.
bool is_one_of_several();

/// A variable that a launcher must have set. Refuses anything but a whole number in the range.
int launchers_integer(const char* name, int least, int most);

}  // namespace lockstep::detail
