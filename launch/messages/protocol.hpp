// Every message between a launcher, its agents, and the shims and rsh under a vendor's launcher.
//
// To add one, declare it here, put it in its variant, and raise protocol_number. Its receiver then does not
// compile until it handles the message. encoding.hpp needs no change. Fields travel by position, so raise the
// number too when a field changes in any struct that is sent, a worker's task included.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "collectives/engines/plugin/facts.hpp"
#include "collectives/methods/methods.hpp"
#include "launch/hosts/cluster.hpp"
#include "launch/process/process.hpp"

namespace lockstep::launch {

inline constexpr int protocol_number = 4;

// ---- What a pool is told. In an elastic job a `rank` is a worker's number.

/// What all ranks of a pool have in common.
struct PoolSetup {
  std::vector<std::string> command;
  /// A vendor's launcher gets these too, and passes them on.
  Variables inherited;
  /// Only the ranks get these, since a vendor's launcher might send the token on in the clear.
  Variables variables;
  /// The one that tells each its rank.
  std::string rank_variable;
  bool pin = false;
  /// Whether rank 0 reads the pool's standard input.
  bool pass_input = false;
  bool output_is_terminal = false;
  bool errors_are_terminal = false;
  bool is_elastic = false;
  /// If a vendor's launcher must start them.
  std::optional<Availability> vendor;
};

/// Starts consecutive ranks in consecutive slots, of the `slots` that the host has.
struct StartRanks {
  int first_rank = 0;
  int count = 1;
  int first_slot = 0;
  int slots = 1;
  /// Where other hosts reach them. Empty leaves the choice as it is.
  std::string address;
  /// For a vendor's launcher across hosts. The first host gets all hosts by their addresses, and each other
  /// one the command for its daemon.
  std::vector<HostSlots> vendor_hosts;
  std::string daemon;
};

// ---- From a worker to its pool, one on each line of a pipe.

/// A task's Reply, which only the command that made the task can decode.
struct TaskReply {
  std::string encoded;
};
/// For an agent to keep, in case the launcher is lost.
struct SpooledRecord {
  std::string json;
};

using WorkerMessage = std::variant<TaskReply, SpooledRecord, GroupFacts>;

// ---- What a pool reports.

struct RankStarted {
  int rank = 0;
  int pid = 0;
};
/// A line without its end.
struct RankPrinted {
  int rank = 0;
  bool is_error = false;
  std::string line;
};
struct RankReplied {
  int rank = 0;
  WorkerMessage message;
};
/// What its Watchdog last said, and the timeout that it passed or 0.
struct RankLocated {
  int rank = 0;
  std::string position;
  double stuck_for = 0;
};
/// It exited, was killed, stopped or went on. `status` is waitpid's.
struct RankChanged {
  int rank = 0;
  int status = 0;
};
/// The pool is over, and nothing more will be known of its ranks.
struct PoolLost {
  std::string cause;
  /// Its workers need no launcher, so they may still be at work.
  bool may_live_on = false;
};
/// A line from a program that starts others, such as ssh or mpirun.
struct ToolPrinted {
  std::string tool;
  std::string line;
};
/// The vendor's launcher asks for a command to be run on the host with that address.
struct DaemonWanted {
  std::string address;
  std::string command;
};
/// The vendor's launcher or daemon ended before the pool's ranks did.
struct VendorExited {
  int status = 0;
};

using PoolEvent = std::variant<RankStarted, RankPrinted, RankReplied, RankLocated, RankChanged, PoolLost,
                               ToolPrinted, DaemonWanted, VendorExited>;

// ---- Between a launcher and an agent, in either direction.

/// Part of a file under Job::gather, or word that the file is gone.
struct FilePiece {
  std::string name;
  std::int64_t offset = 0;
  std::string bytes;
  bool is_last = false;
  bool is_removed = false;
};

// ---- From a launcher to an agent. The first of these follows the files that the ranks need.

struct OpenPool {
  /// Its inherited variables give way to what the agent's own environment sets.
  PoolSetup setup;
  /// The launcher's own program and working folder.
  std::string program;
  std::string folder;
  /// Job::gather, Options::address, and the store's address as this host reaches it.
  std::string gather;
  std::string network;
  std::string store;
  /// How long either side may be silent.
  Seconds silence_limit{};
  /// Whether the ranks go on if the launcher is lost.
  bool outlives_launcher = false;
};
// As the functions of RankPool.
struct SignalRank {
  int rank = 0;
  int number = 0;
};
struct TerminateRanks {};
struct HoldOutput {
  bool is_held = false;
};
struct ClosePool {};
/// Ctrl-Z stopped the launcher, or it was continued.
struct SetPaused {
  bool is_paused = false;
};
/// For whoever ran `lockstep join`.
struct ShowNotice {
  std::string text;
};
/// The launcher goes on without this host.
struct DropAgent {
  std::string cause;
};
/// Answers AgentDone: all has arrived. `cause` is why the job failed, or empty.
struct ReleaseAgent {
  std::string cause;
};

using LauncherMessage = std::variant<FilePiece, OpenPool, StartRanks, SignalRank, TerminateRanks, HoldOutput,
                                     ClosePool, SetPaused, ShowNotice, DropAgent, ReleaseAgent>;

// ---- From an agent to its launcher.

/// Its first message, after which it says nothing until it has heard from the launcher.
struct AgentHello {
  /// As in its JoinInfo.
  int ticket = -1;
  /// What it offers, if it joins by itself.
  HostSlots host;
  std::string identity;
  /// The launcher's address that worked from here.
  std::string dialled;
  std::string spool;
};
/// Answers OpenPool, with the address that it chose for its ranks.
struct AgentReady {
  std::string address;
};
/// Somebody on its host asked it to end.
struct AgentLeaving {};
/// Answers ClosePool, after all that it had to send.
struct AgentDone {};

using AgentMessage = std::variant<AgentReady, PoolEvent, FilePiece, AgentLeaving, AgentDone>;

// ---- From a VendorPool to its shims, which reach its descriptors and working folder through /proc.

struct ShimSetup {
  int pool_pid = 0;
  /// Launchers read their own meaning into words such as ":", so the command does not go through them.
  std::vector<std::string> command;
  /// Without that command, and with the pool's descriptors.
  std::map<int, Process::Setup> ranks;
  bool is_elastic = false;
  /// Every shim watches it and none reads it. A byte means "terminate", and its end that the pool has gone.
  int terminate_pipe = -1;
  /// Likewise. It holds a byte for as long as the ranks are to be stopped.
  int pause_pipe = -1;
  /// Takes a PoolEvent on each line.
  int event_pipe = -1;
};

// ---- Between the processes of a command that someone else's launcher started, through rank 0's store.

/// From each to rank 0.
struct ProcessHello {
  std::string host;
  std::string identity;
  std::vector<int> cpus;
};
/// The answer. The first process of each host serves it, with the CPUs of all of them.
struct ProcessRole {
  bool serves_host = false;
  std::vector<int> cpus;
};

// ---- The tasks that start these processes, as in task.hpp.

/// Its JoinInfo comes on standard input.
struct AgentTask {
  static constexpr std::string_view name = "agent";
};
/// Its ShimSetup is in the file that `shim_variable` names.
struct ShimTask {
  static constexpr std::string_view name = "shim";
};
struct RshTask {
  static constexpr std::string_view name = "rsh";
  /// Holds "ADDRESS COMMAND...".
  static constexpr const char* words_variable = "LOCKSTEP_CALL";
  /// The path of a pipe that takes a PoolEvent on each line.
  std::string event_pipe;
};

}  // namespace lockstep::launch
