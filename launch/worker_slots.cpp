#include "launch/worker_slots.hpp"

#include <cmath>

#include "launch/cause.hpp"
#include "lib/fail.hpp"

namespace lockstep::launch {
namespace {

/// A replacement waits this long, and twice as long after each false start.
constexpr Seconds first_back_off{0.05};
constexpr Seconds first_back_off_for_host{0.5};
constexpr int most_false_starts = 8;
constexpr Seconds time_to_settle{1};

std::vector<HostSlots> first_hosts(const Job& job) {
  const Cluster& cluster = job.cluster;
  if (cluster.hosts.empty()) return {{"localhost", job.ranks}};
  if (!job.elastic->discovery.empty()) return cluster.hosts;
  std::vector<HostSlots> hosts;
  for (const int index : cluster.place(job.ranks)) {
    if (index == std::ssize(hosts)) hosts.push_back({cluster.hosts[index].name, 0});
    ++hosts.back().slots;
  }
  return hosts;
}

bool needs_no_agent(const Job& job, const HostSlots& host) {
  return !outlives_launcher(job) && job.cluster.is_local(host);
}

}  // namespace

bool Workforce::Post::is_ready() const {
  return kind == Kind::local ||
         (agent != nullptr && agent->state() == AgentLink::State::ready && !agent->is_leaving());
}

Workforce::Workforce(const Job& job, Venue& venue)
    : job_(job),
      venue_(venue),
      timeout_(job.options.timeout.value_or(default_timeout)),
      most_workers_(job.elastic->max_ranks > 0 ? job.elastic->max_ranks : max_ranks) {
  if (!job.cluster.hosts.empty() || !job.elastic->job_file.empty() || outlives_launcher(job))
    fleet_.emplace(job, venue);
  if (!job.elastic->discovery.empty())
    discovery_.emplace(job, [&venue](const auto& line) { venue.say(line); });
  for (const HostSlots& host : first_hosts(job)) {
    const bool is_local = needs_no_agent(job, host);
    tend_agent(posts_.emplace_back(Post{host, is_local ? Post::Kind::local : Post::Kind::summoned, nullptr,
                                        std::vector<Chair>(host.slots)}));
  }
}

void Workforce::start_all_through(const Availability& vendor) {
  std::vector<Process::Setup> seats;
  for (Chair& chair : posts_.front().chairs) {
    chair = {.worker = next_worker_++, .refill = std::nullopt};
    seats.push_back(venue_.seat(static_cast<int>(chair.worker), chair.worker, {}));
  }
  crew_ = start_through(vendor, seats, venue_.shared_variables(), venue_.console(), /*is_elastic=*/true);
}

void Workforce::follow_crew() {
  Post& post = posts_.front();
  for (const auto [rank, status] : crew_->changes()) note(post, post.chairs.at(rank), status);
  const std::string collapse = crew_->collapse();
  for (Chair& chair : post.chairs) {
    if (!collapse.empty() && chair.is_taken()) vacate(post, chair, collapse, first_back_off);
  }
}

std::vector<pollfd> Workforce::interests() const {
  if (crew_) return crew_->interests();
  std::vector<pollfd> interests = fleet_ ? fleet_->interests() : std::vector<pollfd>();
  if (discovery_) discovery_->add_interests(interests);
  return interests;
}

std::vector<Workforce::Departure> Workforce::advance() {
  if (crew_) {
    follow_crew();
    return std::exchange(departures_, {});
  }
  const auto note_where = [this](const auto& is_it, int status) {
    for (Post& post : posts_) {
      const auto chair = std::ranges::find_if(post.chairs, is_it);
      if (chair != post.chairs.end()) note(post, *chair, status);
    }
  };
  while (const auto change = next_child_change()) {
    note_where([&](const Chair& chair) { return chair.process && chair.process->pid() == change->pid; },
               change->status);
    if (fleet_) fleet_->note(*change);
    if (discovery_) discovery_->note(*change);
  }
  if (fleet_) {
    for (const RankChange& change : fleet_->advance())
      note_where([&](const Chair& chair) { return chair.worker == change.rank; }, change.status);
    for (AgentLink* joiner : fleet_->take_joiners()) welcome(*joiner);
  }
  for (Post& post : posts_) {
    if (post.agent == nullptr || !post.agent->is_over()) continue;
    if (post.agent->state() == AgentLink::State::failed) note_failure(post);
    post.agent = nullptr;
  }
  if (const auto hosts = discovery_ ? discovery_->advance() : std::nullopt) set_hosts(*hosts);
  return std::exchange(departures_, {});
}

void Workforce::set_hosts(const std::vector<HostSlots>& hosts) {
  std::map<std::string, int> slots;
  for (const HostSlots& host : hosts) slots[host.name] = host.slots;
  for (const Post& post : posts_) {
    if (post.kind != Post::Kind::joined) slots.emplace(post.host.name, 0);
  }
  for (const auto& entry : slots) {
    const HostSlots host{entry.first, entry.second};
    auto post = std::ranges::find_if(posts_, [&](const Post& known) {
      return known.kind != Post::Kind::joined && known.host.name == host.name;
    });
    if (post == posts_.end()) {
      const HostSlots empty{host.name, 0};
      post =
          posts_.insert(post, {empty, needs_no_agent(job_, host) ? Post::Kind::local : Post::Kind::summoned});
    }
    if (post->host.slots == host.slots) continue;
    venue_.say(fmt::format("{} goes from {} to {} slots", host.name, post->host.slots, host.slots));
    // A slot that comes back starts afresh.
    for (int place = post->host.slots; place < std::ssize(post->chairs); ++place) {
      if (!post->chairs[place].is_taken()) post->chairs[place] = {};
    }
    post->host.slots = host.slots;
    post->chairs.resize(std::max<std::size_t>(post->chairs.size(), host.slots));
  }
}

void Workforce::welcome(AgentLink& joiner) {
  const HostSlots& host = joiner.host();
  posts_.push_back({host, Post::Kind::joined, &joiner, std::vector<Chair>(host.slots)});
  std::string news =
      fmt::format("{} joins with {} slot{}", host.name, host.slots, host.slots == 1 ? "" : "s");
  if (const int spare = staying() + host.slots - most_workers_; spare > 0)
    news += fmt::format("; {} must wait, since the maximum is {} ranks", spare, most_workers_);
  venue_.say(news);
  joiner.send({Record("news").set("text", news)});
}

void Workforce::forgive_suspension() {
  const auto runs = [](const Chair& chair) { return chair.is_taken() && !chair.frozen; };
  if (std::ranges::any_of(posts_, [&](const Post& post) { return std::ranges::any_of(post.chairs, runs); }))
    return;
  for (Post& post : posts_) {
    for (Chair& chair : post.chairs) {
      if (chair.frozen) chair.frozen.emplace(timeout_);
      chair.reprieve.reset();
    }
  }
}

void Workforce::note(Post& post, Chair& chair, int status) {
  if (WIFCONTINUED(status)) forgive_suspension();
  chair.frozen = WIFSTOPPED(status) ? std::optional(Deadline(timeout_)) : std::nullopt;
  chair.reprieve.reset();
  if (!has_ended(status)) return;
  const bool was_asked = chair.notice || (post.agent != nullptr && post.agent->is_leaving());
  std::string loss;
  if (status != 0 && !is_winding_down_ &&
      !(was_asked && WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM)) {
    loss =
        fmt::format("worker {}{} {}", chair.worker,
                    post.kind == Post::Kind::local ? "" : " on " + post.host.name, describe_ending(status));
    venue_.say(loss);
  }
  vacate(post, chair, loss, first_back_off);
}

void Workforce::note_failure(Post& post) {
  const std::string loss = describe_failures({post.agent->failure()});
  venue_.say(loss);
  for (Chair& chair : post.chairs) {
    if (!chair.is_wanted()) continue;
    if (!chair.is_taken()) ++chair.false_starts;
    vacate(post, chair, loss, first_back_off_for_host);
    if (post.kind == Post::Kind::joined || post.agent->is_leaving()) chair.refill.reset();
  }
}

void Workforce::vacate(Post& post, Chair& chair, std::string loss, Seconds first_wait) {
  if (chair.process || crew_) {
    chair.process.reset();
    venue_.streams().close(static_cast<int>(chair.worker));
  }
  if (chair.is_taken())
    departures_.push_back({chair.worker, loss, post.agent != nullptr && post.agent->may_live_on()});
  const bool was_given_up = chair.notice.has_value();
  chair = {.false_starts = chair.false_starts};
  if (!loss.empty() && job_.elastic->replace && chair.false_starts < most_false_starts) {
    chair.refill.emplace(first_wait * std::exp2(chair.false_starts));
  } else if (!was_given_up) {
    chair.refill.reset();
  }
  if (!loss.empty()) post.last_loss = std::move(loss);
}

void Workforce::tend(const elastic::GroupState& roll) {
  for (Post& post : posts_) {
    for (int place = 0; place < std::ssize(post.chairs); ++place) {
      Chair& chair = post.chairs[place];
      if (chair.is_taken()) tend_worker(post, place, roll);
      const bool is_leaving = post.agent != nullptr && post.agent->is_leaving();
      if (roll.has_ended() || place >= post.host.slots || is_leaving) chair.refill.reset();
    }
    // After the end, an agent that joined should hear how it went.
    if (!roll.has_ended()) tend_agent(post);
  }
  int room = most_workers_ - staying();
  for (Post& post : posts_) {
    for (int place = 0; place < post.host.slots && post.is_ready() && room > 0; ++place) {
      if (const auto& refill = post.chairs[place].refill; !refill || !refill->passed()) continue;
      seat_worker(post, place);
      --room;
    }
  }
}

void Workforce::tend_agent(Post& post) {
  const auto is_due = [](const Chair& chair) { return chair.refill && chair.refill->passed(); };
  if (post.agent != nullptr) {
    if (std::ranges::none_of(post.chairs, &Chair::is_wanted))
      post.agent->dismiss(post.agent->is_leaving() ? "" : post.last_loss);
  } else if (fleet_ && post.kind == Post::Kind::summoned && std::ranges::any_of(post.chairs, is_due)) {
    post.agent = &fleet_->summon(post.host);
  }
}

void Workforce::tend_worker(Post& post, int place, const elastic::GroupState& roll) {
  Chair& chair = post.chairs[place];
  const bool is_member = roll.is_member(chair.worker);
  if (is_member && !chair.settled) {
    chair.settled.emplace(time_to_settle);
    chair.false_starts = 0;
  }
  if (chair.frozen && (is_overdue(chair, roll) || (roll.has_ended() && chair.worker != roll.keeper()))) {
    venue_.say(fmt::format("worker {} is frozen, and is dropped", chair.worker));
    chair.frozen.reset();
    signal(post, chair, SIGKILL);
  }
  if (roll.has_ended()) return;
  if (chair.notice && chair.notice->passed()) {
    venue_.say(fmt::format("worker {} did not leave within {:g} s", chair.worker, timeout_.count()));
    chair.notice.emplace(Deadline::longest);
    signal(post, chair, SIGKILL);
  }
  if (place >= post.host.slots && !chair.notice && (!is_member || is_state_safe(roll))) {
    chair.notice.emplace(timeout_);
    signal(post, chair, SIGTERM);
  }
}

bool Workforce::is_overdue(Chair& chair, const elastic::GroupState& roll) {
  if (!chair.frozen || !chair.frozen->passed() || !job_.elastic->kills_frozen) return false;
  const auto carries_on = [&](const Chair& other) { return !other.frozen && roll.is_member(other.worker); };
  const auto has_one = [&](const Post& post) { return std::ranges::any_of(post.chairs, carries_on); };
  if (!roll.is_member(chair.worker) || std::ranges::any_of(posts_, has_one)) return true;
  // Killing it would lose the job's state.
  if (!chair.reprieve) {
    chair.reprieve.emplace(job_.elastic->wait_for_minimum);
    venue_.say(fmt::format("worker {} is frozen, and no other runs; waiting up to {:g} s", chair.worker,
                           job_.elastic->wait_for_minimum.count()));
  }
  return chair.reprieve->passed();
}

bool Workforce::is_state_safe(const elastic::GroupState& roll) const {
  for (const Post& post : posts_) {
    for (int place = 0; place < post.host.slots; ++place) {
      const Chair& chair = post.chairs[place];
      if (!chair.notice && chair.settled && chair.settled->passed() && roll.is_member(chair.worker))
        return true;
    }
  }
  return false;
}

void Workforce::seat_worker(Post& post, int place) {
  Chair& chair = post.chairs[place];
  chair.refill.reset();
  chair.worker = next_worker_++;
  ++chair.false_starts;
  if (fleet_ && post.agent != nullptr)
    return fleet_->start(*post.agent, static_cast<int>(chair.worker), place, post.host.slots);
  Variables shared = venue_.shared_variables();
  if (const std::string address = fleet_ ? fleet_->own_address() : ""; !address.empty())
    shared.emplace_back("LOCKSTEP_ADDRESS", address);
  chair.process.emplace(venue_.seat(place, chair.worker, shared));
  venue_.streams().trim(static_cast<int>(chair.worker));
}

void Workforce::signal(Post& post, Chair& chair, int number) {
  if (chair.process) chair.process->signal(number);
  if (crew_) crew_->signal(static_cast<int>(chair.worker), number);
  if (post.agent != nullptr) post.agent->signal(static_cast<int>(chair.worker), number);
}

void Workforce::wind_down() {
  is_winding_down_ = true;
  discovery_.reset();
  for (Post& post : posts_) {
    for (Chair& chair : post.chairs) {
      if (chair.is_taken()) signal(post, chair, SIGTERM);
    }
  }
}

void Workforce::disband(const std::string& cause, Signals& signals) {
  discovery_.reset();
  posts_.clear();
  if (crew_) crew_->terminate();
  crew_.reset();
  if (fleet_) fleet_->disband(cause, signals);
}

int Workforce::slots() const {
  int total = 0;
  for (const Post& post : posts_) total += post.is_ready() ? post.host.slots : 0;
  return std::min(total, most_workers_);
}

int Workforce::staying() const {
  int total = 0;
  for (const Post& post : posts_) {
    for (const Chair& chair : post.chairs) total += chair.is_taken() && !chair.notice ? 1 : 0;
  }
  return total;
}

bool Workforce::has_workers() const {
  return std::ranges::any_of(
      posts_, [](const Post& post) { return std::ranges::any_of(post.chairs, &Chair::is_taken); });
}

bool Workforce::is_anyone_coming() const {
  return std::ranges::any_of(
      posts_, [](const Post& post) { return std::ranges::any_of(post.chairs, &Chair::is_wanted); });
}

std::vector<HostFailure> Workforce::failed_hosts() const {
  return fleet_ ? fleet_->failures() : std::vector<HostFailure>();
}

}  // namespace lockstep::launch
