#include "bench/links/findings.hpp"

#include <fmt/core.h>

#include "bench/timing/statistics.hpp"
#include "lib/text.hpp"

namespace lockstep::links {
namespace {

/// A host's pairs, summed up.
struct Tally {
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

std::vector<Tally> tally_hosts(const Evidence& evidence, const Judgement& judgement) {
  std::vector<Tally> tallies(evidence.hosts.size());
  for (const auto& [pair, reading] : evidence.campaign.readings()) {
    const std::array ends{pair.first, pair.second};
    for (const int way : {0, 1}) {
      Tally& tally = tallies[ends[way]];
      ++tally.peers;
      tally.wrong_peers += reading.is_wrong() ? 1 : 0;
      tally.wrong_sent += reading.wrong_bytes[way];
      tally.wrong_received += reading.wrong_bytes[1 - way];
      if (judgement.links.contains(pair)) tally.bad_links.push_back(evidence.hosts[ends[1 - way]]);
      if (!reading.error.empty()) {
        if (tally.failed_peers++ == 0) tally.first_error = reading.error;
        continue;
      }
      tally.sends.push_back(reading.bandwidth[way]);
      tally.receives.push_back(reading.bandwidth[1 - way]);
      tally.latencies.push_back(reading.latency_us);
    }
  }
  return tallies;
}

std::string bad_links_of(const Tally& tally) {
  const std::size_t count = tally.bad_links.size();
  if (count == 1) return "a bad link with " + tally.bad_links.front();
  return fmt::format("bad links with {}",
                     count > 4 ? fmt::format("{} hosts", count) : join(tally.bad_links, ", "));
}

/// To follow the host's name.
std::string explain(const Node& node, const Tally& tally, double usual) {
  switch (node.verdict) {
    case Verdict::slow:
      return fmt::format("is slow: it sends at {:.3g} and receives at {:.3g} GB/s, where {:.3g} is usual",
                         node.sends, node.receives, usual);
    case Verdict::corrupt:
      return fmt::format(
          "corrupts data: with {} of {} peers, {} bytes that it sent and {} that it received were wrong",
          tally.wrong_peers, tally.peers, tally.wrong_sent, tally.wrong_received);
    case Verdict::unreachable:
      return fmt::format("is unreachable: it failed with {} of the {} peers tried; {}", tally.failed_peers,
                         tally.peers, tally.first_error);
    case Verdict::suspect:
      return fmt::format("is suspect: it has {}, and either end may be at fault", bad_links_of(tally));
    case Verdict::good:
      return tally.bad_links.empty() ? "is good" : "is good, but has " + bad_links_of(tally);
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
  record.set("stage", "links").set("method", settings.options.method).set("status", status);
  return record.set("verdict", name_of(verdict)).set("message", message);
}

std::vector<Node> nodes_of(const Settings& settings, const Evidence& evidence, const Judgement& judgement) {
  const std::vector<Tally> tallies = tally_hosts(evidence, judgement);
  std::vector<Node> nodes;
  for (int host = 0; host < std::ssize(tallies); ++host) {
    const Tally& tally = tallies[host];
    Node& node = nodes.emplace_back(Node{evidence.hosts[host], judgement.hosts[host]});
    if (!tally.sends.empty()) {
      node.sends = bench::median(tally.sends);
      node.receives = bench::median(tally.receives);
      node.latency_us = bench::median(tally.latencies);
    }
    const auto ending = evidence.endings.find(host);
    node.message = node.host + " ";
    node.message +=
        ending != evidence.endings.end() ? ending->second : explain(node, tally, evidence.campaign.usual());
  }
  for (const auto& [host, what] : settings.absent)
    nodes.push_back({host, Verdict::absent, fmt::format("{} {}", host, what)});
  return nodes;
}

}  // namespace

void write_reading(const Settings& settings, const Evidence& evidence, Pair pair, const Reading& reading,
                   const RecordSink& sink) {
  const std::array ends{pair.first, pair.second};
  for (const int way : {0, 1}) {
    Record link = Record("link").set("method", settings.options.method);
    link.set("from", evidence.hosts[ends[way]]).set("to", evidence.hosts[ends[1 - way]]);
    link.set("round", evidence.campaign.round() + 1).set("retest", evidence.campaign.pass());
    link.set("wrong_bytes", reading.wrong_bytes[way]);
    if (reading.error.empty()) {
      link.set("bandwidth", reading.bandwidth[way]).set("latency_us", reading.latency_us);
    } else {
      link.set("error", reading.error);
    }
    sink(link);
  }
}

Result write_findings(const Settings& settings, const Evidence& evidence, const RecordSink& sink) {
  const Readings& readings = evidence.campaign.readings();
  const Judgement judgement = evidence.campaign.judgement();
  const double usual = evidence.campaign.usual();
  Result result{.nodes = nodes_of(settings, evidence, judgement)};
  for (const Node& node : result.nodes) {
    Record record = verdict_record("node", settings, node.verdict, node.message).set("host", node.host);
    if (node.sends > 0)
      record.set("sends", node.sends).set("receives", node.receives).set("latency_us", node.latency_us);
    sink(record);
    if (is_rejected(node.verdict)) result.faults.push_back(node.message);
  }
  for (const auto& [pair, verdict] : judgement.links) {
    const std::string& one = evidence.hosts[pair.first];
    const std::string& other = evidence.hosts[pair.second];
    const std::string name = fmt::format("link between {} and {}", one, other);
    result.faults.push_back(
        fmt::format("the {} {}", name,
                    explain(one, other, verdict, readings.at(pair), usual, settings.slow_below * usual)));
    sink(verdict_record("bad_link", settings, verdict, result.faults.back())
             .set("name", name)
             .set("hosts", std::vector{one, other}));
  }
  const auto timed = std::ranges::count_if(readings, [](const auto& it) { return it.second.error.empty(); });
  result.has_judged_speed = timed > 1;
  result.summary = fmt::format("{} of {} pairs of {} hosts exchanged messages of {}", timed,
                               result.nodes.size() * (result.nodes.size() - 1) / 2, result.nodes.size(),
                               format_size(settings.bytes));
  if (evidence.campaign.has_two_groups() && !result.faults.empty()) {
    result.summary +=
        fmt::format(", in two groups of speeds; the faster, {:.3g} GB/s, counts as usual", usual);
  } else if (usual > 0) {
    result.summary += fmt::format(", usually at {:.3g} GB/s", usual);
  }
  Record network = Record("network").set("method", settings.options.method).set("message", result.summary);
  network.set("bytes", settings.bytes).set("slow_below", settings.slow_below);
  sink(usual > 0 ? network.set("usual_bandwidth", usual) : network);
  return result;
}

}  // namespace lockstep::links
