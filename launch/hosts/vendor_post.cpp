#include "launch/hosts/vendor_post.hpp"

#include <sys/file.h>
#include <unistd.h>

#include "launch/pools/vendor_command.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"

namespace lockstep::launch {
namespace {

constexpr const char* call_variable = "LOCKSTEP_CALL";
/// As long as the kernel lets a variable be.
constexpr std::size_t longest_call = std::size_t{1} << 18;
/// The agent is silent meanwhile, so this is well below the least patience of its launcher.
constexpr Seconds time_for_daemon_to_go{2};

/// Ranks fill their slots exactly, so Open MPI cannot tell by itself that they share cores.
void tell_of_crowding(std::vector<Process::Setup>& ranks) {
  if (std::ssize(ranks) <= usable_cores()) return;
  for (Process::Setup& rank : ranks) rank.variables.emplace_back("OMPI_MCA_mpi_oversubscribe", "1");
}

}  // namespace

VendorPost::VendorPost(Channel& channel, Variables tuning)
    : channel_(channel),
      tuning_(std::move(tuning)),
      setup_{.on_remark = [this](std::string_view line) { channel_.send(Record("remark"), line); },
             .time_to_clean_up = time_for_daemon_to_go},
      calls_({longest_call, [this](std::string_view line, bool) { channel_.send(Record::parse(line)); }}) {}

void VendorPost::seat(int rank, Process::Setup setup) {
  if (setup_.ranks.empty()) setup_.first_rank = rank;
  setup_.ranks.push_back(std::move(setup));
}

// The stand-in for rsh is a script in memory, since the vendors take no arguments for it and no path with a
// space or a colon.
Process::Setup VendorPost::launcher_for(const Record& order) {
  const Availability vendor{.library = order.text("library"), .launcher = order.text("launcher")};
  std::vector<HostSlots> hosts;
  for (const Record& host : order.objects("hosts"))
    hosts.push_back({host.text("address"), static_cast<int>(host.integer("slots"))});
  hostfile_ = file_in_memory("lockstep-hosts", vendor_hostfile(vendor, hosts));
  rsh_ = file_in_memory("lockstep-rsh",
                        fmt::format("#!/bin/sh\nexport {}=\"$*\"\nexec /proc/{}/exe worker {} {{}} > {}\n",
                                    call_variable, getpid(), rsh_worker, path_of(calls_.writer())));
  return vendor_command_across(vendor, hosts, path_of(hostfile_.get()), path_of(rsh_.get()));
}

void VendorPost::start(const Message& message) {
  if (crew_ || setup_.ranks.empty()) refuse("the vendor's launcher asked for a daemon too many");
  setup_.starter =
      message.head.kind() == "launch" ? launcher_for(message.head) : daemon_command(message.body);
  Variables& variables = setup_.starter.variables;
  variables.insert(variables.begin(), tuning_.begin(), tuning_.end());
  tell_of_crowding(setup_.ranks);
  crew_.emplace(setup_);
  if (is_terminated_) crew_->terminate();
}

std::vector<pollfd> VendorPost::interests() const {
  std::vector<pollfd> interests = crew_ ? crew_->interests() : std::vector<pollfd>();
  interests.push_back(calls_.interest());
  return interests;
}

std::vector<RankChange> VendorPost::changes() {
  calls_.read_some();
  return crew_ ? crew_->changes() : std::vector<RankChange>();
}

void VendorPost::report() {
  if (!crew_) return;
  if (crew_->has_started_all() && !std::exchange(has_told_start_, true)) channel_.send(Record("seated"));
  if (const auto status = crew_->early_status(); status && !std::exchange(has_told_end_, true))
    channel_.send(Record("collapsed").set("status", *status));
}

void VendorPost::terminate() {
  is_terminated_ = true;
  if (crew_) crew_->terminate();
}

}  // namespace lockstep::launch

void lockstep::run_rsh(const Record& /*task*/) {
  const std::string words = environment_variable(launch::call_variable).value_or("");
  const std::size_t space = words.find(' ');
  if (space == std::string::npos) refuse("this worker stands in for rsh, and needs a host and a command");
  const Record call =
      Record("call").set("address", words.substr(0, space)).set("command", words.substr(space + 1));
  // The calls for all hosts share one pipe, and may be too long to stay whole in it.
  if (flock(STDOUT_FILENO, LOCK_EX) != 0 || !write_fully(STDOUT_FILENO, call.json() + '\n'))
    fail_system("reach the agent");
}
