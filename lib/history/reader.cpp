#include "lib/history/reader.hpp"

#include <algorithm>
#include <utility>

#include "lib/fail.hpp"
#include "lib/history/lines.hpp"

namespace lockstep::history {
namespace {

/// A crash can leave zeros where a file's last block should be.
bool is_blank(std::string_view line) {
  return line.find_first_not_of(std::string_view(" \t\r\0", 4)) == line.npos;
}

std::optional<std::string_view> next_text(LineReader& lines) {
  std::optional<std::string_view> line = lines.next();
  while (line && is_blank(*line)) line = lines.next();
  return line;
}

struct Scanned {
  /// With null for the words that Python's json module writes for non-finite numbers.
  std::string json;
  /// Whether it opens an object that it does not close.
  bool torn = false;
};

Scanned scan(std::string_view line) {
  constexpr std::array<std::string_view, 3> non_finite{"NaN", "Infinity", "-Infinity"};
  std::string json;
  std::int64_t depth = 0;
  bool quoted = false;
  while (!line.empty()) {
    const auto* word =
        std::ranges::find_if(non_finite, [&](std::string_view w) { return line.starts_with(w); });
    if (!quoted && word != non_finite.end()) {
      json += "null";
      line.remove_prefix(word->size());
      continue;
    }
    const std::string_view next = line.substr(0, quoted && line.front() == '\\' ? 2 : 1);
    if (next == "\"") quoted = !quoted;
    if (!quoted && next == "{") ++depth;
    if (!quoted && next == "}") --depth;
    json += next;
    line.remove_prefix(next.size());
  }
  return {std::move(json), depth > 0};
}

template <class Read>
auto naming_the_line(const LineReader& lines, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    refuse("{}:{}: {}", lines.path(), lines.number(), error.what());
  }
}

}  // namespace

Reader::Reader(const std::string& path) : lines_(path, longest_line) {
  const std::optional<JsonObject> line = next_line();
  if (!line) return;
  first_step_ = header_.emplace(naming_the_line(lines_, [&] { return read_header(*line); })).first_step;
}

std::optional<JsonObject> Reader::next_line() {
  const std::optional<std::string_view> text = next_text(lines_);
  if (!text) return std::nullopt;
  if (text->starts_with("\xff\xfe") || text->starts_with("\xfe\xff")) {
    refuse("{} was saved as UTF-16; a history is UTF-8", lines_.path());
  }
  try {
    return JsonObject::parse(*text);
  } catch (const Error&) {
    const Scanned line = scan(*text);
    if (!line.torn) return naming_the_line(lines_, [&] { return JsonObject::parse(line.json); });
  }
  const std::int64_t torn_line = lines_.number();
  if (next_text(lines_))
    refuse("{}:{}: this line is cut short, and is not the last", lines_.path(), torn_line);
  return std::nullopt;
}

Step& Reader::step_numbered(std::int64_t number, std::optional<Step>& completed) {
  const std::int64_t least = open_ ? open_->number : first_step_;
  if (number < least)
    refuse("step {} where step {} or later is due; going back takes a new generation", number, least);
  if (open_ && open_->number == number) return *open_;
  completed = std::move(open_);
  return open_.emplace(Step{number});
}

std::optional<Step> Reader::next() {
  std::optional<Step> completed;
  while (!completed) {
    const std::optional<JsonObject> line = next_line();
    if (!line) return std::exchange(open_, std::nullopt);
    naming_the_line(lines_, [&] {
      const std::string kind = line->text("kind");
      if (kind == "history") refuse("a second header; each rank and generation has a file of its own");
      if (kind == "end") {
        finished_ = true;
      } else if (kind == "intent") {
        Intent intent = read_intent(*line);
        step_numbered(intent.step, completed).intents.push_back(std::move(intent));
      } else if (kind == "commit") {
        Commit commit = read_commit(*line);
        Step& step = step_numbered(commit.step, completed);
        step.commit = std::move(commit);
        ++step.commits;
      } else {
        refuse("its 'kind' is none of: intent, commit, end");
      }
    });
  }
  return completed;
}

}  // namespace lockstep::history
