#include "bench/links/links.hpp"

#include <lockstep/store.hpp>

#include "bench/links/exchange.hpp"
#include "bench/links/findings.hpp"
#include "launch/task.hpp"
#include "lib/fail.hpp"

namespace lockstep::links {
namespace {

/// The store keeps the keys of every pair until its job ends.
constexpr int most_turns = 256;

/// One job, with a rank on each host that is left. It ends early when a host fails.
class LinksJob {
 public:
  LinksJob(const Settings& settings, const RecordSink& sink, CheckState& state)
      : settings_(settings), sink_(sink), state_(state), selector_(state.selector) {
    for (int host = 0; host < std::ssize(settings.cluster.hosts); ++host) {
      if (!selector_.is_dropped(host)) hosts_.push_back(host);
    }
    awaited_.insert(hosts_.begin(), hosts_.end());
  }

  /// False if it was interrupted.
  bool run() {
    Job job{.command = worker_command(LinksTask{settings_.bytes, state_.gpu.value_or(-1)}),
            .ranks = static_cast<int>(hosts_.size()),
            .on_store = [this](const std::shared_ptr<Store>& store) { store_ = store; },
            .cluster = settings_.cluster};
    settings_.method.apply_to(job);
    job.on_reply = reply_handler<LinksTask>(
        [this](int rank, const Ready& /*ready*/) { on_ready(hosts_.at(rank)); },
        [this](int rank, const ExchangeResult& result) { on_result(hosts_.at(rank), result); },
        [this](int /*rank*/, const CannotSend& refusal) { cannot_send_ = refusal.reason; },
        [this](int /*rank*/, const GaveUpWaiting& /*gave_up*/) { has_any_given_up_ = true; });
    job.cluster.hosts.clear();
    for (const int host : hosts_) job.cluster.hosts.push_back({name(host), 1});
    const Outcome outcome = run_job(job);
    if (outcome.kind == Outcome::Kind::interrupted) return false;
    if (outcome.kind == Outcome::Kind::unavailable)
      fail(ErrorCode::unsupported, "{}", cannot_send_.empty() ? outcome.cause : cannot_send_);
    if (outcome.kind != Outcome::Kind::finished) handle_failure(outcome);
    return true;
  }

 private:
  [[nodiscard]] const std::string& name(int host) const { return state_.hosts[host]; }

  void on_ready(int host) {
    awaited_.erase(host);
    if (awaited_.empty()) begin_turn();
  }

  void on_result(int host, const ExchangeResult& result) {
    halves_[host] = result;
    if (result.bytes > 0) state_.message_sizes.insert(result.bytes);
    if (const int peer = peers_.at(host); !awaited_.contains(peer)) combine_halves(std::minmax(host, peer));
    on_ready(host);
  }

  void combine_halves(Pair pair) {
    Reading reading;
    for (const int way : {0, 1}) {
      const int host = way == 0 ? pair.first : pair.second;
      const ExchangeResult& half = halves_.at(host);
      reading.bandwidth[way] = half.bandwidth;
      reading.wrong_bytes[1 - way] = half.wrong_bytes;
      if (!half.error.empty() && (reading.error.empty() || !half.blames_peer))
        reading.error = fmt::format("{} says: {}", name(host), half.error);
    }
    reading.latency_us = halves_.at(pair.first).latency_us;
    note(pair, reading);
  }

  void note(Pair pair, const Reading& reading) {
    write_reading(settings_, state_, pair, reading, sink_);
    selector_.note(pair, reading);
  }

  void begin_turn() {
    const std::vector<Pair> pairs = turn_ < most_turns ? selector_.due() : std::vector<Pair>();
    peers_.clear();
    if (pairs.empty()) return store_->set(turn_key(turn_), launch::encode(std::vector<int>()));
    const auto rank_of = [this](int host) { return std::ranges::lower_bound(hosts_, host) - hosts_.begin(); };
    std::vector<int> peer_ranks(hosts_.size(), -1);
    for (const Pair& pair : pairs) {
      for (const auto& [host, peer] : {pair, Pair(pair.second, pair.first)}) {
        peer_ranks[rank_of(host)] = static_cast<int>(rank_of(peer));
        peers_[host] = peer;
        awaited_.insert(host);
      }
    }
    settings_.on_progress(fmt::format("links: round {} of {}{}", selector_.round() + 1,
                                      count_rounds(static_cast<int>(settings_.cluster.hosts.size())),
                                      selector_.pass() > 0 ? ", again for the pairs in doubt" : ""));
    store_->set(turn_key(turn_++), launch::encode(peer_ranks));
  }

  void lose(int host, const std::string& what) {
    selector_.drop(host, what.starts_with("never started") ? Verdict::absent : Verdict::lost);
    state_.losses[host] = what;
  }

  // Each case drops a host or records a pair, so the jobs come to an end.
  void handle_failure(const Outcome& outcome) {
    for (const HostFailure& failure : outcome.failed_hosts) {
      const auto host = std::ranges::find(hosts_, failure.host, [this](int each) { return name(each); });
      if (host == hosts_.end()) fail(ErrorCode::aborted, "{}", outcome.cause);
      lose(*host, failure.what);
    }
    if (!outcome.failed_hosts.empty()) return;
    if (has_any_given_up_ && !awaited_.empty()) {
      for (const int host : awaited_) lose(host, "hung: its rank never answered");
      return;
    }
    if (outcome.rank < 0) fail(ErrorCode::aborted, "{}", outcome.cause);
    const int host = hosts_[outcome.rank];
    const std::string what = without_rank(outcome);
    const bool is_stuck = outcome.kind == Outcome::Kind::timed_out && outcome.status > 0;
    // Both ends of a pair may be stuck, and either watchdog may be the first.
    if (is_stuck && awaited_.contains(host) && peers_.contains(host))
      return note(std::minmax(host, peers_.at(host)), {.error = fmt::format("{} {}", name(host), what)});
    lose(host, "was lost: its rank " + what);
  }

  /// Rank numbers mean nothing to the reader here.
  static std::string without_rank(const Outcome& outcome) {
    const std::string start = fmt::format("rank {} ", outcome.rank);
    const std::string rest = outcome.cause.substr(outcome.cause.starts_with(start) ? start.size() : 0);
    return rest.substr(0, rest.rfind(" (" + start));
  }

  const Settings& settings_;
  const RecordSink& sink_;
  CheckState& state_;
  PairSelector& selector_;
  /// By rank. Everything else here goes by host.
  std::vector<int> hosts_;
  std::shared_ptr<Store> store_;
  int turn_ = 0;
  std::set<int> awaited_;
  std::map<int, int> peers_;
  std::map<int, ExchangeResult> halves_;
  bool has_any_given_up_ = false;
  std::string cannot_send_;
};

}  // namespace

Result check_pairs(const Settings& settings, std::optional<int> gpu, const RecordSink& sink) {
  const int hosts = static_cast<int>(settings.cluster.hosts.size());
  if (hosts > most_hosts)
    fail(ErrorCode::unsupported, "links takes up to {} hosts, not {}", most_hosts, hosts);
  CheckState state{.selector = PairSelector(hosts, settings.slow_below), .gpu = gpu};
  for (const HostSlots& host : settings.cluster.hosts) state.hosts.push_back(host.name);
  while (!state.selector.due().empty()) {
    if (!LinksJob(settings, sink, state).run()) return {.interrupted = true};
  }
  return write_findings(settings, state, sink);
}

}  // namespace lockstep::links
