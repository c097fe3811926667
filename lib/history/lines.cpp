#include "lib/history/lines.hpp"

#include "lib/fail.hpp"

namespace lockstep::history {
namespace {

template <class Value>
void set_if_given(JsonObject& line, std::string_view key, const std::optional<Value>& value) {
  if (value) line.set(key, *value);
}

void set_if_given(JsonObject& line, std::string_view key, const std::string& text) {
  if (!text.empty()) line.set(key, text);
}

void set_state(JsonObject& line, const State& state) {
  for (const auto& [name, member] : state_parts) {
    if ((state.*member).empty()) continue;
    JsonObject digests;
    for (const Digest& digest : state.*member) digests.set(digest.tensor, digest.value);
    line.set(name, digests);
  }
}

State read_state(const JsonObject& line) {
  State state;
  for (const auto& [name, member] : state_parts) {
    if (!line.has(name)) continue;
    const JsonObject digests = line.object(name);
    for (const std::string& tensor : digests.keys())
      (state.*member).push_back({tensor, digests.text(tensor)});
  }
  return state;
}

std::int64_t within(std::string_view key, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least || value > most)
    refuse("'{}' holds {}, which is not from {} to {}", key, value, least, most);
  return value;
}

std::int64_t count(const JsonObject& line, std::string_view key, std::int64_t least,
                   std::int64_t most = largest_count) {
  return within(key, line.integer(key), least, most);
}

std::optional<std::int64_t> count_if_given(const JsonObject& line, std::string_view key, std::int64_t least) {
  return line.has(key) ? std::optional(count(line, key, least)) : std::nullopt;
}

std::optional<double> number_if_given(const JsonObject& line, std::string_view key) {
  return line.has(key) ? std::optional(line.number(key)) : std::nullopt;
}

std::string text_if_given(const JsonObject& line, std::string_view key) {
  return line.has(key) ? line.text(key) : "";
}

}  // namespace

JsonObject line_of_kind(std::string_view kind) { return JsonObject().set("kind", kind); }

JsonObject to_line(const Header& header) {
  JsonObject line = line_of_kind("history");
  line.set("version", version).set("rank", header.rank).set("ranks", header.ranks);
  line.set("generation", header.generation).set("first_step", header.first_step).set("exact", header.exact);
  if (header.restored) line.set("restored", true);
  set_if_given(line, "method", header.method);
  set_if_given(line, "id", header.id);
  set_if_given(line, "epoch_samples", header.epoch_samples);
  if (header.epoch_padding != 0) line.set("epoch_padding", header.epoch_padding);
  set_if_given(line, "window_samples", header.window_samples);
  set_if_given(line, "window_passes", header.window_passes);
  set_if_given(line, "schedule_start", header.schedule_start);
  set_if_given(line, "unread_weights", header.unread_weights);
  set_if_given(line, "unread_optimizer", header.unread_optimizer);
  set_state(line, header.state);
  return line;
}

Header read_header(const JsonObject& line) {
  if (text_if_given(line, "kind") != "history")
    refuse("a history starts with a line whose 'kind' is \"history\"");
  if (line.integer("version") != version) {
    refuse("the history has version {}, and this Lockstep reads version {}", line.integer("version"),
           version);
  }
  Header header;
  header.ranks = static_cast<int>(count(line, "ranks", 1, most_ranks));
  header.rank = static_cast<int>(count(line, "rank", 0, header.ranks - 1));
  header.generation = count_if_given(line, "generation", 0).value_or(0);
  header.first_step = count_if_given(line, "first_step", 1).value_or(1);
  header.exact = line.has("exact") && line.flag("exact");
  header.restored = line.has("restored") && line.flag("restored");
  header.method = text_if_given(line, "method");
  header.id = text_if_given(line, "id");
  header.epoch_samples = count_if_given(line, "epoch_samples", 1);
  header.epoch_padding = count_if_given(line, "epoch_padding", 0).value_or(0);
  header.window_samples = count_if_given(line, "window_samples", 1);
  header.window_passes = count_if_given(line, "window_passes", 1);
  header.schedule_start = count_if_given(line, "schedule_start", 0);
  header.unread_weights = text_if_given(line, "unread_weights");
  header.unread_optimizer = text_if_given(line, "unread_optimizer");
  header.state = read_state(line);
  return header;
}

JsonObject to_line(const Intent& intent) {
  JsonObject line = line_of_kind("intent");
  line.set("step", intent.step).set("passes", intent.passes);
  set_if_given(line, "epoch", intent.epoch);
  set_if_given(line, "samples", intent.samples);
  return line;
}

Intent read_intent(const JsonObject& line) {
  Intent intent;
  intent.step = count(line, "step", 1);
  intent.passes = count_if_given(line, "passes", 0).value_or(1);
  intent.epoch = count_if_given(line, "epoch", 0);
  if (line.has("samples")) {
    intent.samples = line.integers("samples");
    for (const std::int64_t sample : *intent.samples) within("samples", sample, 0, largest_sample);
  }
  return intent;
}

JsonObject to_line(const Commit& commit) {
  JsonObject line = line_of_kind("commit");
  line.set("step", commit.step);
  if (commit.skipped) line.set("skipped", true);
  if (commit.ends_epoch) line.set("ends_epoch", true);
  set_if_given(line, "updates", commit.updates);
  set_if_given(line, "schedule", commit.schedule);
  set_if_given(line, "rate", commit.rate);
  set_if_given(line, "loss", commit.loss);
  set_if_given(line, "gradient_norm", commit.gradient_norm);
  set_if_given(line, "update_norm", commit.update_norm);
  set_if_given(line, "non_finite", commit.non_finite);
  set_state(line, commit.state);
  return line;
}

Commit read_commit(const JsonObject& line) {
  Commit commit;
  commit.step = count(line, "step", 1);
  commit.skipped = line.has("skipped") && line.flag("skipped");
  commit.ends_epoch = line.has("ends_epoch") && line.flag("ends_epoch");
  commit.updates = count_if_given(line, "updates", 0);
  commit.schedule = count_if_given(line, "schedule", 0);
  commit.rate = number_if_given(line, "rate");
  commit.loss = number_if_given(line, "loss");
  commit.gradient_norm = number_if_given(line, "gradient_norm");
  commit.update_norm = number_if_given(line, "update_norm");
  commit.non_finite = text_if_given(line, "non_finite");
  commit.state = read_state(line);
  return commit;
}

}  // namespace lockstep::history
