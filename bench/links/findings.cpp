#include "bench/links/findings.hpp"

#include <fmt/core.h>

#include "bench/links/exchange.hpp"
#include "bench/timing/statistics.hpp"
#include "lib/text.hpp"

namespace lockstep::links {
namespace {

/// A host's pairs, summed up.
struct HostSummary {
  std::vector<double> sends, receives, latencies;
  int peers = 0;
  int wrong_peers = 0;
  int failed_peers = 0;
  std::int64_t wrong_sent = 0;
  std::int64_t wrong_received = 0;
  std::string first_error;
  /// The other ends of its bad links.
  std::vector<std::string> bad_links;
};

std::vector<HostSummary> summarize_hosts(const CheckState& state, const Verdicts& verdicts) {
  std::vector<HostSummary> summaries(state.hosts.size());
  for (const auto& [pair, reading] : state.selector.readings()) {
    const std::array ends{pair.first, pair.second};
    for (const int way : {0, 1}) {
      HostSummary& summary = summaries[ends[way]];
      ++summary.peers;
      summary.wrong_peers += reading.is_wrong() ? 1 : 0;
      summary.wrong_sent += reading.wrong_bytes[way];
      summary.wrong_received += reading.wrong_bytes[1 - way];
      if (verdicts.links.contains(pair)) summary.bad_links.push_back(state.hosts[ends[1 - way]]);
      if (!reading.error.empty()) {
        if (summary.failed_peers++ == 0) summary.first_error = reading.error;
        continue;
      }
      summary.sends.push_back(reading.bandwidth[way]);
      summary.receives.push_back(reading.bandwidth[1 - way]);
      summary.latencies.push_back(reading.latency_us);
    }
  }
  return summaries;
}

std::string bad_links_of(const HostSummary& summary) {
  const std::size_t count = summary.bad_links.size();
  if (count == 1) return "a bad link with " + summary.bad_links.front();
  return fmt::format("bad links with {}",
                     count > 4 ? fmt::format("{} hosts", count) : join(summary.bad_links, ", "));
}

/// To follow the host's name.
std::string explain(const HostResult& result, const HostSummary& summary, double usual) {
  switch (result.verdict) {
    case Verdict::slow:
      return fmt::format("is slow: it sends at {:.3g} and receives at {:.3g} GB/s, where {:.3g} is usual",
                         result.sends, result.receives, usual);
    case Verdict::corrupt:
      return fmt::format(
          "corrupts data: with {} of {} peers, {} bytes that it sent and {} that it received were wrong",
          summary.wrong_peers, summary.peers, summary.wrong_sent, summary.wrong_received);
    case Verdict::unreachable:
      return fmt::format("is unreachable: it failed with {} of the {} peers tried; {}", summary.failed_peers,
                         summary.peers, summary.first_error);
    case Verdict::suspect:
      return fmt::format("is suspect: it has {}, and either end may be at fault", bad_links_of(summary));
    case Verdict::good:
      return summary.bad_links.empty() ? "is good" : "is good, but has " + bad_links_of(summary);
    default:
      return "was not tested: it had no working peer";
  }
}

std::string explain(const std::string& one, const std::string& other, Verdict verdict, const Reading& reading,
                    double usual, double least_speed) {
  if (verdict == Verdict::unreachable) return "fails: " + reading.error;
  if (verdict == Verdict::corrupt) {
    return fmt::format("corrupts data: {} bytes from {} and {} from {} were wrong", reading.wrong_bytes[0],
                       one, reading.wrong_bytes[1], other);
  }
  const std::string speeds = fmt::format("{:.3g} GB/s from {} and {:.3g} from {}", reading.bandwidth[0], one,
                                         reading.bandwidth[1], other);
  if (reading.speed() >= least_speed) return "is slow one way: " + speeds;
  return fmt::format("is slow: {}, where {:.3g} is usual", speeds, usual);
}

Record verdict_record(std::string_view kind, const Settings& settings, Verdict verdict,
                      const std::string& message) {
  const char* status = is_rejected(verdict) ? "fail" : verdict == Verdict::good ? "pass" : "skip";
  Record record(kind);
  record.set("stage", "links").set("method", settings.method.name).set("status", status);
  return record.set("verdict", name_of(verdict)).set("message", message);
}

/// "node3", or on a rail "GPU 5 of node3".
std::string end_name(const CheckState& state, int host) {
  return state.gpu ? fmt::format("GPU {} of {}", *state.gpu, state.hosts[host]) : state.hosts[host];
}

std::vector<HostResult> host_results(const Settings& settings, const CheckState& state,
                                     const Verdicts& verdicts) {
  const std::vector<HostSummary> summaries = summarize_hosts(state, verdicts);
  std::vector<HostResult> results;
  for (int host = 0; host < std::ssize(summaries); ++host) {
    const HostSummary& summary = summaries[host];
    HostResult& result = results.emplace_back(HostResult{state.hosts[host], verdicts.hosts[host]});
    if (!summary.sends.empty()) {
      result.sends = bench::median(summary.sends);
      result.receives = bench::median(summary.receives);
      result.latency_us = bench::median(summary.latencies);
    }
    const auto loss = state.losses.find(host);
    result.message = end_name(state, host) + " ";
    result.message +=
        loss != state.losses.end() ? loss->second : explain(result, summary, state.selector.usual());
  }
  for (const auto& [host, what] : settings.absent)
    results.push_back({host, Verdict::absent, fmt::format("{} {}", host, what)});
  return results;
}

}  // namespace

void write_reading(const Settings& settings, const CheckState& state, Pair pair, const Reading& reading,
                   const RecordSink& sink) {
  const std::array ends{pair.first, pair.second};
  for (const int way : {0, 1}) {
    Record link = Record("link").set("method", settings.method.name);
    link.set("from", state.hosts[ends[way]]).set("to", state.hosts[ends[1 - way]]);
    link.set("round", state.selector.round() + 1).set("retest", state.selector.pass());
    link.set("wrong_bytes", reading.wrong_bytes[way]);
    if (reading.error.empty()) {
      link.set("bandwidth", reading.bandwidth[way]).set("latency_us", reading.latency_us);
    } else {
      link.set("error", reading.error);
    }
    sink(link);
  }
}

Result write_findings(const Settings& settings, const CheckState& state, const RecordSink& sink) {
  const Readings& readings = state.selector.readings();
  const Verdicts verdicts = state.selector.verdicts();
  const double usual = state.selector.usual();
  Result result{.hosts = host_results(settings, state, verdicts), .usual_speed = usual};
  for (const HostResult& host : result.hosts) {
    Record record = verdict_record("node", settings, host.verdict, host.message).set("host", host.name);
    if (host.sends > 0)
      record.set("sends", host.sends).set("receives", host.receives).set("latency_us", host.latency_us);
    sink(record);
    if (is_rejected(host.verdict)) result.faults.push_back(host.message);
  }
  for (const auto& [pair, verdict] : verdicts.links) {
    const std::string& one = state.hosts[pair.first];
    const std::string& other = state.hosts[pair.second];
    const std::string name =
        fmt::format("link between {} and {}", end_name(state, pair.first), end_name(state, pair.second));
    result.faults.push_back(
        fmt::format("the {} {}", name,
                    explain(one, other, verdict, readings.at(pair), usual, settings.slow_below * usual)));
    sink(verdict_record("bad_link", settings, verdict, result.faults.back())
             .set("name", name)
             .set("hosts", std::vector{one, other}));
  }
  const auto timed = std::ranges::count_if(readings, [](const auto& it) { return it.second.error.empty(); });
  result.has_judged_speed = timed > 1;
  const std::set<std::size_t> sizes =
      state.message_sizes.empty() ? std::set{settings.bytes > 0 ? settings.bytes : first_message_bytes}
                                  : state.message_sizes;
  result.summary =
      fmt::format("{} of {} pairs of {} hosts exchanged messages of {}{}", timed,
                  result.hosts.size() * (result.hosts.size() - 1) / 2, result.hosts.size(),
                  sizes.size() > 1 ? format_size(*sizes.begin()) + " to " : "", format_size(*sizes.rbegin()));
  if (state.selector.has_two_groups() && !result.faults.empty()) {
    result.summary +=
        fmt::format(", in two groups of speeds; the faster, {:.3g} GB/s, counts as usual", usual);
  } else if (usual > 0) {
    result.summary += fmt::format(", usually at {:.3g} GB/s", usual);
  }
  Record network = Record("network").set("method", settings.method.name).set("message", result.summary);
  network.set("bytes", *sizes.rbegin()).set("slow_below", settings.slow_below);
  sink(usual > 0 ? network.set("usual_bandwidth", usual) : network);
  return result;
}

}  // namespace lockstep::links
