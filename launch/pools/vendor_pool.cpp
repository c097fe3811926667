#include "launch/pools/vendor_pool.hpp"

#include <unistd.h>

#include <csignal>
#include <thread>

#include "launch/cause.hpp"
#include "launch/pools/vendor_command.hpp"
#include "launch/process/children.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"

namespace lockstep::launch {
namespace {

constexpr std::size_t longest_remark = 4096;

Record describe_seat(const Process::Setup& setup) {
  Record variables;
  for (const auto& [name, value] : setup.variables) variables.set(name, value);
  // Some launchers change the affinity even when told not to bind.
  const std::vector<int> cpus = setup.cpus.empty() ? allowed_cpus() : setup.cpus;
  return Record()
      .set("input", setup.input >= 0)
      .set("output", path_of(setup.output))
      .set("errors", path_of(setup.errors))
      .set("cpus", std::vector<std::int64_t>(cpus.begin(), cpus.end()))
      .set("variables", variables);
}

/// The seats as JSON and then the command, each part ending in a zero byte. Launchers read their own
/// meaning into words such as ":", so the command does not go through them.
Descriptor write_briefing(const std::vector<Process::Setup>& ranks, int first_rank) {
  Record seats;
  for (const Process::Setup& setup : ranks) seats.set(std::to_string(first_rank++), describe_seat(setup));
  std::string text = seats.json() + '\0';
  for (const std::string& word : ranks.front().command) text += word + '\0';
  return file_in_memory("lockstep-briefing", text);
}

}  // namespace

VendorCrew::VendorCrew(Setup setup)
    : setup_(std::move(setup)),
      briefing_(write_briefing(setup_.ranks, setup_.first_rank)),
      news_({longest_remark, [this](std::string_view line, bool) { hear(Record::parse(line)); }}),
      remarks_({longest_remark,
                [this](std::string_view line, bool) {
                  // Once we end the job, it only describes our own doing.
                  if (!terminated_) setup_.on_remark(line);
                }}),
      starter_(briefed_starter()) {}

VendorCrew::~VendorCrew() {
  const bool leaves_by_itself = succeeded_ == setup_.ranks.size() && !terminated_;
  if (leaves_by_itself) orders_.writer = {};
  if (!starter_status_ && !leaves_by_itself) starter_.signal(SIGTERM);
  for (const Deadline deadline(setup_.time_to_clean_up); !starter_status_ && !deadline.passed(); reap()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (!starter_status_) starter_.signal(SIGKILL);
}

Process::Setup VendorCrew::briefed_starter() const {
  const Record task = Record()
                          .set("briefing", path_of(briefing_.get()))
                          .set("orders", path_of(orders_.reader.get()))
                          .set("pause", path_of(pause_.reader.get()))
                          .set("news", path_of(news_.writer()))
                          .set("folder", fmt::format("/proc/{}/cwd", getpid()))
                          .set("elastic", setup_.is_elastic);
  Process::Setup starter = setup_.starter;
  starter.variables.emplace_back(shim_variable, task.json());
  starter.input = setup_.ranks.front().input;
  starter.output = starter.errors = remarks_.writer();
  starter.cleans_up = true;
  return starter;
}

std::vector<pollfd> VendorCrew::interests() const { return {news_.interest(), remarks_.interest()}; }

std::vector<RankChange> VendorCrew::changes() {
  reap();
  while (news_.read_some()) {
  }
  remarks_.read_some();
  if (starter_status_) remarks_.finish();
  return std::exchange(changes_, {});
}

std::string VendorCrew::collapse() const {
  if (!starter_status_) return {};
  return describe_collapse(fmt::format("{} {}", setup_.name, describe_ending(*starter_status_)),
                           first_to_end_, !running_.empty());
}

std::optional<int> VendorCrew::early_status() const {
  return ended_ < setup_.ranks.size() ? starter_status_ : std::nullopt;
}

void VendorCrew::terminate() {
  if (!std::exchange(terminated_, true)) write_fully(orders_.writer.get(), "!");
}

void VendorCrew::signal(int rank, int number) {
  const auto found = running_.find(rank);
  if (found == running_.end() || found->second == 0) return;
  kill(-found->second, number);
  kill(-found->second, SIGCONT);
}

pid_t VendorCrew::tell_of_pause(bool is_paused) {
  char byte = '!';
  [[maybe_unused]] const ssize_t moved =
      is_paused ? write(pause_.writer.get(), &byte, 1) : read(pause_.reader.get(), &byte, 1);
  return starter_status_ ? 0 : starter_.pid();
}

void VendorCrew::hear(const Record& news) {
  const auto rank = static_cast<int>(news.integer("rank"));
  if (news.kind() == "refused") refuse("{}", news.text("reason"));
  if (news.kind() == "starting") {
    running_[rank] = static_cast<pid_t>(news.integer("pid"));
    return;
  }
  const auto status = static_cast<int>(news.integer("status"));
  changes_.push_back({rank, status});
  if (!has_ended(status)) return;
  ended_ += running_.erase(rank);
  if (status == 0 && succeeded_++ == 0) first_to_end_ = rank;
}

void VendorCrew::reap() {
  while (const auto change = next_child_change()) {
    if (change->pid == starter_.pid() && has_ended(change->status)) starter_status_ = change->status;
  }
}

std::string describe_collapse(const std::string& ending, int first_to_end, bool has_started) {
  if (first_to_end >= 0)
    return fmt::format("rank {} exited before the others, and then {}", first_to_end, ending);
  return ending + (has_started ? " and took the ranks with it" : " without starting the ranks");
}

std::unique_ptr<SignalledCrew> start_through(const Availability& vendor,
                                             const std::vector<Process::Setup>& ranks,
                                             const Variables& shared, Console& console, bool is_elastic) {
  VendorCrew::Setup setup{.starter = vendor_command(vendor, static_cast<int>(ranks.size()), is_elastic),
                          .name = launcher_name(vendor),
                          .ranks = ranks,
                          .is_elastic = is_elastic};
  setup.starter.variables.insert(setup.starter.variables.end(), shared.begin(), shared.end());
  setup.on_remark = [&console, name = setup.name](std::string_view line) {
    console.print(STDERR_FILENO, name, line);
  };
  return std::make_unique<VendorCrew>(std::move(setup));
}

}  // namespace lockstep::launch
