#include "collectives/engines/native/tuning.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "collectives/engines/engine.hpp"
#include "collectives/engines/native/choice.hpp"
#include "collectives/engines/registry.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view table_name = "lockstep-tuning";
constexpr int table_version = 1;
constexpr off_t largest_table = 1 << 20;

std::vector<std::string> words_in(std::string line) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (line.starts_with(byte_order_mark)) line.erase(0, byte_order_mark.size());
  line.resize(std::min(line.find('#'), line.size()));
  std::replace_if(
      line.begin(), line.end(), [](char c) { return c == '\t' || c == '\r'; }, ' ');
  return split(line, ' ');
}

void check_heading(const std::vector<std::string>& words) {
  const auto version = words.size() == 2 && words[0] == table_name ? to_integer(words[1]) : std::nullopt;
  if (!version || *version < 1) refuse("a table starts with '{} {}'", table_name, table_version);
  if (*version > table_version)
    refuse("version {} is from a newer Lockstep; run `lockstep tune` again", *version);
}

SwitchPoint switch_point_in(const std::vector<std::string>& words) {
  if (words.size() != 5)
    refuse("it has {} words, and needs METHOD RANKS COLLECTIVE SIZE ALGORITHM", words.size());
  const std::vector<std::string> methods = tunable_methods();
  if (std::ranges::find(methods, words[0]) == methods.end())
    refuse("the method is '{}'; choose from {}", words[0], join(methods, ", "));
  const std::int64_t ranks = to_integer(words[1]).value_or(0);
  if (ranks < 2 || ranks > max_ranks)
    refuse("the ranks are '{}', and must be from 2 to {}", words[1], max_ranks);
  SwitchPoint point{words[0], static_cast<int>(ranks), parse_collective(words[2]), parse_size(words[3]),
                    words[4]};
  if (!is_tunable(point.collective)) refuse("{} has no switch points", words[2]);
  find_choice(point.method, point.collective, point.algorithm);
  return point;
}

}  // namespace

TuningTable parse_tuning(std::string_view text) {
  std::map<std::tuple<std::string, int, Collective, std::uint64_t>, SwitchPoint> points;
  bool has_heading = false;
  for (int number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    const std::vector<std::string> words = words_in(std::string(trim(text.substr(0, end))));
    text.remove_prefix(end);
    if (words.empty()) continue;
    try {
      // Tables may be joined end to end, so a heading can come again.
      if (!std::exchange(has_heading, true) || words[0] == table_name) {
        check_heading(words);
        continue;
      }
      const SwitchPoint point = switch_point_in(words);
      const auto [entry, is_new] =
          points.emplace(std::tuple(point.method, point.ranks, point.collective, point.from_bytes), point);
      if (!is_new && entry->second != point)
        refuse("an earlier line gives this size to {}", entry->second.algorithm);
    } catch (const Error& error) {
      refuse("line {}: {}", number, error.what());
    }
  }
  if (!has_heading) refuse("it is empty");
  TuningTable table;
  for (auto& [key, point] : points) table.push_back(std::move(point));
  return table;
}

TuningTable load_tuning(const std::string& path) {
  try {
    struct stat file {};
    if (stat(path.c_str(), &file) != 0) refuse("{}", errno_text(errno));
    if (!S_ISREG(file.st_mode)) refuse("it is not a file");
    if (file.st_size > largest_table) refuse("it is over {}", format_size(largest_table));
    const auto text = read_small_file(path);
    if (!text) refuse("{}", errno_text(errno));
    if (text->find('\0') != std::string::npos) refuse("it is not UTF-8 text");
    return parse_tuning(*text);
  } catch (const Error& error) {
    refuse("cannot use the tuning table '{}': {}", path, error.what());
  }
}

std::string tuning_text(const TuningTable& table) {
  std::string text =
      fmt::format("{} {}\n# method, ranks, collective, from bytes, algorithm\n", table_name, table_version);
  for (const SwitchPoint& point : table) {
    text += fmt::format("{} {} {:14} {:9} {}\n", point.method, point.ranks, name_of(point.collective),
                        point.from_bytes, point.algorithm);
  }
  return text;
}

}  // namespace lockstep
