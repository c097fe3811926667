#include "lib/history/reader.hpp"

#include <utility>

#include "lib/fail.hpp"
#include "lib/history/lines.hpp"

namespace lockstep::history {
namespace {

constexpr std::size_t longest_line = std::size_t{64} << 20U;

/// A crash can leave zeros where a file's last block should be.
bool is_blank(std::string_view line) {
  return line.find_first_not_of(std::string_view(" \t\r\0", 4)) == line.npos;
}

std::optional<std::string_view> next_text(LineReader& lines) {
  std::optional<std::string_view> line = lines.next();
  while (line && is_blank(*line)) line = lines.next();
  return line;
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
  const std::optional<Record> line = next_line();
  if (!line) return;
  first_step_ = header_.emplace(naming_the_line(lines_, [&] { return read_header(*line); })).first_step;
}

std::optional<Record> Reader::next_line() {
  const std::optional<std::string_view> text = next_text(lines_);
  if (!text) return std::nullopt;
  if (text->starts_with("\xff\xfe") || text->starts_with("\xfe\xff")) {
    refuse("{} was saved as UTF-16; a history is UTF-8", lines_.path());
  }
  try {
    return naming_the_line(lines_, [&] { return Record::parse(*text); });
  } catch (const Error&) {
    const bool begins_a_record = text->starts_with('{');
    if (begins_a_record && !next_text(lines_)) return std::nullopt;
    throw;
  }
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
    const std::optional<Record> line = next_line();
    if (!line) return std::exchange(open_, std::nullopt);
    naming_the_line(lines_, [&] {
      // Other kinds are left for later releases.
      const std::string kind = line->text("kind");
      if (kind == "history") refuse("a second header; each rank and generation has a file of its own");
      if (kind == "end") finished_ = true;
      if (kind == "intent") {
        Intent intent = read_intent(*line);
        step_numbered(intent.step, completed).intents.push_back(std::move(intent));
      } else if (kind == "commit") {
        Commit commit = read_commit(*line);
        Step& step = step_numbered(commit.step, completed);
        step.commit = std::move(commit);
        ++step.commits;
      }
    });
  }
  return completed;
}

}  // namespace lockstep::history
