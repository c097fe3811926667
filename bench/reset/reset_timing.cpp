#include "bench/reset/reset_timing.hpp"

#include <algorithm>

#include "lib/fail.hpp"
#include "lib/json_object.hpp"
#include "lib/text.hpp"

namespace lockstep::bench {
namespace {

/// Nothing unless every survivor gives it.
std::optional<std::int64_t> largest(const std::vector<JsonObject>& survivors, std::string_view key) {
  std::optional<std::int64_t> most;
  for (const JsonObject& survivor : survivors) {
    if (!survivor.has(key)) return std::nullopt;
    most = std::max(survivor.integer(key), most.value_or(INT64_MIN));
  }
  return most;
}

std::optional<double> ms_between(std::optional<std::int64_t> from, std::optional<std::int64_t> to) {
  if (!from || !to) return std::nullopt;
  const double ms = (static_cast<double>(*to) - static_cast<double>(*from)) / 1e6;
  if (ms < 0) refuse("the log's times run backwards");
  return ms;
}

}  // namespace

ResetTiming ResetTiming::from_log(std::string_view log, int ranks_before) {
  std::vector<std::int64_t> kills;
  std::vector<JsonObject> survivors;
  for (const std::string& line : split(log, '\n')) {
    if (trim(line).empty()) continue;
    JsonObject entry = JsonObject::parse(line);
    if (entry.has("killed")) {
      kills.push_back(entry.integer("killed"));
    } else {
      survivors.push_back(std::move(entry));
    }
  }
  if (kills.size() != 1) refuse("{} ranks were killed, and one should have been", kills.size());
  const auto back = static_cast<int>(survivors.size());
  if (back < ranks_before - 1) refuse("only {} of {} survivors came back", back, ranks_before - 1);
  for (const JsonObject& survivor : survivors) {
    if (survivor.integer("ranks") != back) {
      refuse("{} ranks came back, but an allreduce counted {}", back, survivor.integer("ranks"));
    }
  }
  const auto at = [&](std::string_view key) { return largest(survivors, key); };
  const std::optional<double> recovery = ms_between(kills.front(), at("resumed"));
  if (!recovery) refuse("a rank did not say when it resumed");
  return {.ranks_before = ranks_before,
          .ranks_after = back,
          .recovery_ms = *recovery,
          .detect_ms = ms_between(kills.front(), at("noticed")),
          .reform_ms = ms_between(at("noticed"), at("formed")),
          .transfer_ms = ms_between(at("formed"), at("synced")),
          .repeated_steps = at("repeated")};
}

Record ResetTiming::record() const {
  Record record("reset");
  record.set("ranks_before", ranks_before).set("ranks_after", ranks_after).set("recovery_ms", recovery_ms);
  if (detect_ms) record.set("detect_ms", *detect_ms);
  if (reform_ms) record.set("reform_ms", *reform_ms);
  if (transfer_ms) record.set("transfer_ms", *transfer_ms);
  if (repeated_steps) record.set("repeated_steps", *repeated_steps);
  return record;
}

}  // namespace lockstep::bench
