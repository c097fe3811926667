// Ranks that a vendor's launcher starts, each behind a shim (shim.cpp) that answers to us.
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <thread>

#include "collectives/launch/cause.hpp"
#include "collectives/launch/children.hpp"
#include "collectives/launch/crew.hpp"
#include "collectives/launch/lines.hpp"
#include "collectives/launch/vendor_command.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"

namespace lockstep::launch {
namespace {

constexpr Seconds time_to_clean_up{5};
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
Descriptor write_briefing(const std::vector<Process::Setup>& ranks) {
  std::vector<Record> seats;
  seats.reserve(ranks.size());
  for (const Process::Setup& setup : ranks) seats.push_back(describe_seat(setup));
  std::string text = Record().set("seats", seats).json() + '\0';
  for (const std::string& word : ranks.front().command) text += word + '\0';
  Descriptor file(memfd_create("lockstep-briefing", MFD_CLOEXEC));
  if (!file || !write_fully(file.get(), text)) fail_system("write the ranks' briefing");
  return file;
}

class VendorCrew final : public SignalledCrew {
 public:
  VendorCrew(const Availability& vendor, const std::vector<Process::Setup>& ranks, const Variables& shared,
             Console& console, bool is_elastic)
      : name_(vendor.launcher.substr(vendor.launcher.rfind('/') + 1)),
        size_(ranks.size()),
        briefing_(write_briefing(ranks)),
        news_({longest_remark, [this](std::string_view line, bool) { hear(Record::parse(line)); }}),
        remarks_({longest_remark,
                  [this, &console](std::string_view line, bool) {
                    // Once we end the job, it only describes our own doing.
                    if (!terminated_) console.print(STDERR_FILENO, name_, line);
                  }}),
        launcher_(launcher_setup(vendor, ranks, shared, is_elastic)) {}

  ~VendorCrew() override {
    const bool leaves_by_itself = succeeded_ == size_ && !terminated_;
    if (!launcher_status_ && !leaves_by_itself) launcher_.signal(SIGTERM);
    for (const Deadline deadline(time_to_clean_up); !launcher_status_ && !deadline.passed(); reap()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    if (!launcher_status_) launcher_.signal(SIGKILL);
  }

  [[nodiscard]] std::vector<pollfd> interests() const override {
    return {news_.interest(), remarks_.interest()};
  }

  std::vector<RankChange> changes() override {
    reap();
    while (news_.read_some()) {
    }
    remarks_.read_some();
    if (launcher_status_) remarks_.finish();
    return std::exchange(changes_, {});
  }

  [[nodiscard]] std::string collapse() const override {
    if (!launcher_status_) return {};
    const std::string ending = fmt::format("{} {}", name_, describe_ending(*launcher_status_));
    if (first_to_end_ >= 0)
      return fmt::format("rank {} exited before the others, and then {}", first_to_end_, ending);
    return ending + (running_.empty() ? " without starting the ranks" : " and took the ranks with it");
  }

  /// Short, since ranks inside an MPI call never notice.
  [[nodiscard]] Seconds grace() const override { return Seconds(0.2); }

  void terminate() override {
    terminated_ = true;
    write_fully(orders_.writer.get(), "!");
  }

  void signal(int rank, int number) override {
    const auto found = running_.find(rank);
    if (found == running_.end() || found->second == 0) return;
    kill(-found->second, number);
    kill(-found->second, SIGCONT);
  }

  [[nodiscard]] bool any_running() const override { return !running_.empty() && !launcher_status_; }

 private:
  Process::Setup launcher_setup(const Availability& vendor, const std::vector<Process::Setup>& ranks,
                                const Variables& shared, bool is_elastic) {
    Process::Setup setup = vendor_command(vendor, static_cast<int>(size_), is_elastic);
    const Record task = Record()
                            .set("briefing", path_of(briefing_.get()))
                            .set("orders", path_of(orders_.reader.get()))
                            .set("news", path_of(news_.writer()))
                            .set("elastic", is_elastic);
    for (const std::string& word : worker_command(shim_worker, task)) setup.command.push_back(word);
    setup.variables.insert(setup.variables.end(), shared.begin(), shared.end());
    setup.input = ranks.front().input;
    setup.output = setup.errors = remarks_.writer();
    return setup;
  }

  void hear(const Record& news) {
    const auto rank = static_cast<int>(news.integer("rank"));
    if (news.kind() == "refused") refuse("{}", news.text("reason"));
    if (news.kind() == "starting") {
      running_[rank] = static_cast<pid_t>(news.integer("pid"));
      return;
    }
    const auto status = static_cast<int>(news.integer("status"));
    changes_.push_back({rank, status});
    if (!has_ended(status)) return;
    running_.erase(rank);
    if (status == 0 && succeeded_++ == 0) first_to_end_ = rank;
  }

  void reap() {
    while (const auto change = next_child_change()) {
      if (change->pid == launcher_.pid() && has_ended(change->status)) launcher_status_ = change->status;
    }
  }

  std::string name_;
  std::size_t size_;
  /// With each one's process, or 0 while it has none.
  std::map<int, pid_t> running_;
  std::size_t succeeded_ = 0;
  int first_to_end_ = -1;
  bool terminated_ = false;
  std::vector<RankChange> changes_;
  std::optional<int> launcher_status_;

  Descriptor briefing_;
  /// Every shim watches it and none reads it. A byte means "terminate", and its end that we have gone.
  Pipe orders_ = Pipe::open();
  Inlet news_;
  Inlet remarks_;
  Process launcher_;
};

}  // namespace

std::unique_ptr<SignalledCrew> start_through(const Availability& vendor,
                                             const std::vector<Process::Setup>& ranks,
                                             const Variables& shared, Console& console, bool is_elastic) {
  return std::make_unique<VendorCrew>(vendor, ranks, shared, console, is_elastic);
}

}  // namespace lockstep::launch
