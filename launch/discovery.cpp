#include "launch/discovery.hpp"

#include "collectives/engines/engine.hpp"
#include "launch/cause.hpp"
#include "launch/hosts/host_list.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

constexpr std::size_t longest_answer = std::size_t{1} << 20;
constexpr std::size_t longest_error_line = 300;
/// A short timeout is meant for peers, and the program may have to ask a cloud.
constexpr Seconds least_time_to_answer{5};

}  // namespace

Discovery::Discovery(const Job& job, std::function<void(const std::string&)> warn)
    : rules_(*job.elastic),
      timeout_(std::max(job.options.timeout.value_or(default_timeout), least_time_to_answer)),
      warn_(std::move(warn)) {}

void Discovery::add_descriptors(std::vector<pollfd>& descriptors) const {
  if (process_) descriptors.insert(descriptors.end(), {output_->descriptor(), errors_->descriptor()});
}

void Discovery::ask() {
  printed_.clear();
  last_error_.clear();
  output_.emplace(
      LineSplitter(longest_answer, [this](std::string_view line, bool) { printed_.append(line) += '\n'; }));
  errors_.emplace(LineSplitter(longest_error_line, [this](std::string_view line, bool) {
    if (!trim(line).empty()) last_error_ = fmt::format(": {}", trim(line));
  }));
  process_.emplace(Process::Setup{
      .command = {rules_.discovery}, .output = output_->writer(), .errors = errors_->writer()});
  deadline_ = Deadline(timeout_);
}

std::vector<HostSlots> Discovery::answer(const std::optional<int>& status) const {
  if (printed_.size() > longest_answer) refuse("it printed more than {}", format_size(longest_answer));
  if (!status) refuse("it did not end within {:g} s", timeout_.count());
  if (*status != 0) refuse("it {}{}", describe_ending(*status), last_error_);
  std::vector<HostSlots> hosts = parse_hostfile(printed_);
  // A pipeline whose first command fails prints nothing and exits with 0.
  if (hosts.empty()) refuse("it named no host{}", last_error_);
  return hosts;
}

std::optional<std::vector<HostSlots>> Discovery::handle_events(const Wakeup& wakeup) {
  std::optional<std::vector<HostSlots>> hosts;
  try {
    if (process_) process_->note(wakeup.children);
    if (!process_ && deadline_.passed()) ask();
    if (!process_) return hosts;
    const std::optional<int> status = process_->status();
    for (LinePipe* pipe : {&*output_, &*errors_}) status ? pipe->finish() : void(pipe->read_some());
    if (!status && !deadline_.passed() && printed_.size() <= longest_answer) return hosts;
    hosts = answer(status);
    last_warning_.clear();
  } catch (const Error& error) {
    if (std::exchange(last_warning_, error.what()) != last_warning_)
      warn_("the discovery script's answer is ignored: " + last_warning_);
  }
  process_.reset();
  deadline_ = Deadline(rules_.discovery_interval);
  return hosts;
}

std::optional<Outcome> discover_first_hosts(Job& job) {
  const Elasticity& rules = *job.elastic;
  EventLoop loop;
  bool has_answered = false;
  Discovery discovery(job, [&](const std::string& sentence) {
    has_answered = true;
    fmt::print(stderr, "[lockstep] {}\n", printable(sentence));
  });
  job.cluster.hosts.clear();
  Wakeup wakeup;
  for (const Deadline deadline(rules.wait_for_minimum); !has_answered || !deadline.passed();) {
    if (const auto hosts = discovery.handle_events(wakeup)) {
      has_answered = true;
      job.cluster.hosts = *hosts;
      job.ranks = std::min(job.cluster.slots(), rules.max_ranks > 0 ? rules.max_ranks : max_ranks);
      if (job.ranks >= rules.min_ranks) return std::nullopt;
    }
    std::vector<pollfd> descriptors;
    discovery.add_descriptors(descriptors);
    wakeup = loop.poll(std::move(descriptors), Seconds(0.05));
    if (wakeup.signal != 0) return interrupted_by(wakeup.signal);
  }
  return Outcome{Outcome::Kind::failed,
                 fmt::format("the discovery script named {} slots within {:g} s, and the minimum is {}",
                             job.cluster.slots(), rules.wait_for_minimum.count(), rules.min_ranks)};
}

}  // namespace lockstep::launch
