#include "launch/hosts/host_list.hpp"

#include <arpa/inet.h>

#include <map>

#include "collectives/engines/engine.hpp"
#include "lib/fail.hpp"
#include "lib/host_port.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

constexpr std::size_t most_hosts = max_ranks;
constexpr std::size_t longest_name = 255;
constexpr std::size_t nowhere = std::string_view::npos;

/// Fit to be shown in a message.
std::string excerpt(std::string_view text) {
  std::string shown(text.substr(0, 60));
  for (char& c : shown) c = static_cast<unsigned char>(c) < ' ' ? '?' : c;
  return shown.size() < text.size() ? shown + "..." : shown;
}

bool is_ipv6(std::string_view text) {
  in6_addr address{};
  return text.find('\0') == nowhere && inet_pton(AF_INET6, std::string(text).c_str(), &address) == 1;
}

std::optional<std::int64_t> to_count(std::string_view text) {
  return text.size() < 10 && text.find_first_not_of("0123456789") == nowhere ? to_integer(text)
                                                                             : std::nullopt;
}

/// Splits at the commas that are outside brackets.
std::vector<std::string_view> items_of(std::string_view list) {
  std::vector<std::string_view> items;
  bool is_inside = false;
  for (std::size_t start = 0, at = 0; at <= list.size(); ++at) {
    if (at < list.size() && (list[at] == '[' || list[at] == ']')) is_inside = list[at] == '[';
    if (at < list.size() && (is_inside || list[at] != ',')) continue;
    if (const auto item = trim(list.substr(start, at - start)); !item.empty()) items.push_back(item);
    start = at + 1;
  }
  return items;
}

/// A name becomes a word of the launcher's command, where it must pass neither for a flag nor for code.
void check_name(std::string_view name) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || std::string_view("._-@").find(c) != nowhere;
  };
  if (name.empty() || name.size() > longest_name || name.front() == '-' ||
      !std::ranges::all_of(name, is_plain)) {
    refuse("'{}' is no host name: use up to {} letters, digits and . _ - @, and no - at the start",
           excerpt(name), longest_name);
  }
}

/// "01-03,7". A range's numbers are as wide as its first.
std::vector<std::string> numbers_in(std::string_view ranges) {
  std::vector<std::string> numbers;
  for (const std::string_view range : items_of(ranges)) {
    const std::string_view start = range.substr(0, range.find('-'));
    const auto first = to_count(start);
    const auto last = start == range ? first : to_count(range.substr(start.size() + 1));
    if (!first || !last || *first > *last) refuse("'{}' is not a range such as 01-16", excerpt(range));
    if (numbers.size() + (*last - *first) >= most_hosts) refuse("there are more than {} hosts", most_hosts);
    for (auto number = *first; number <= *last; ++number)
      numbers.push_back(fmt::format("{:0{}}", number, start.size()));
  }
  if (numbers.empty()) refuse("there is no range between [ and ]");
  return numbers;
}

std::vector<std::string> names_of(std::string_view pattern) {
  if (is_ipv6(pattern)) return {std::string(pattern)};
  std::vector<std::string> names{""};
  for (std::size_t open = pattern.find('['); open != nowhere; open = pattern.find('[')) {
    const std::size_t close = pattern.find(']', open);
    if (close == nowhere) refuse("a ] is missing after '{}'", excerpt(pattern));
    const auto numbers = numbers_in(pattern.substr(open + 1, close - open - 1));
    if (names.size() * numbers.size() > most_hosts) refuse("there are more than {} hosts", most_hosts);
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const std::string& number : numbers)
        check_name(longer.emplace_back(fmt::format("{}{}{}", name, pattern.substr(0, open), number)));
    }
    names = std::move(longer);
    pattern.remove_prefix(close + 1);
  }
  for (std::string& name : names) check_name(name.append(pattern));
  return names;
}

int slots_in(std::string_view text) {
  const auto slots = to_count(text);
  if (!slots || *slots > max_ranks)
    refuse("'{}' is not a number of slots from 0 to {}", excerpt(text), max_ranks);
  return static_cast<int>(*slots);
}

/// Hosts in the order of their first mention.
class HostCollector {
 public:
  /// `stated` is a count that was given apart from the list.
  void add(std::string_view list, std::optional<int> stated = std::nullopt) {
    for (const std::string_view item : items_of(list)) {
      const auto [pattern, count] = split_host_port(item);
      if (count && stated) refuse("the slots of '{}' are given twice", excerpt(item));
      const int slots = count ? slots_in(trim(*count)) : stated.value_or(1);
      for (const std::string& name : names_of(trim(pattern))) add_host(name, slots);
    }
  }

  std::vector<HostSlots> hosts;

 private:
  void add_host(const std::string& name, int slots) {
    if (slots == 0) return;
    const auto [entry, is_new] = indices_.emplace(name, hosts.size());
    if (is_new) hosts.push_back({name, 0});
    if (hosts.size() > most_hosts) refuse("there are more than {} hosts", most_hosts);
    if ((hosts[entry->second].slots += slots) > max_ranks)
      refuse("{} has more than {} slots", name, max_ranks);
  }

  std::map<std::string, std::size_t> indices_;
};

/// The words of a line, in which "slots = 4" and "a, b" are one each.
std::vector<std::string> words_of_line(std::string_view line) {
  std::string spaced(line.substr(0, line.find('#')));
  std::ranges::replace(spaced, '\t', ' ');
  const auto binds = [](char c) { return c == '=' || c == ','; };
  std::vector<std::string> words;
  for (const std::string& word : split(spaced, ' ')) {
    if (words.empty() || !(binds(words.back().back()) || binds(word.front()))) words.emplace_back();
    words.back() += word;
  }
  return words;
}

void read_line(std::string_view line, HostCollector& collector) {
  const std::vector<std::string> words = words_of_line(line);
  if (words.empty()) return;
  std::optional<int> slots;
  std::optional<int> most;
  // Grid Engine writes the slots, then the queue and the cores.
  const auto is_setting = [](const std::string& word) { return word.find('=') != nowhere; };
  if (words.size() > 1 && words.size() <= 4 && to_count(words[1]) && std::ranges::none_of(words, is_setting))
    return collector.add(words.front(), slots_in(words[1]));
  for (std::size_t i = 1; i < words.size(); ++i) {
    const std::string key = words[i].substr(0, words[i].find('=') + 1);
    // Hydra's choices of network and cores.
    if (key == "ifhn=" || key == "binding=") continue;
    const bool is_slots = key == "slots=" || key == "cpu=" || key == "count=";
    if (!is_slots && key != "max_slots=" && key != "max-slots=")
      refuse("expected slots=N after the host's name, not '{}'", excerpt(words[i]));
    if (std::exchange(is_slots ? slots : most, slots_in(words[i].substr(key.size()))))
      refuse("{} is given twice", key);
  }
  if (slots && most && *slots > *most) refuse("{} slots are more than the max_slots of {}", *slots, *most);
  collector.add(words.front(), slots ? slots : most);
}

}  // namespace

std::vector<HostSlots> parse_hosts(std::string_view list) {
  HostCollector collector;
  collector.add(list);
  return collector.hosts;
}

std::string format_hosts(std::span<const HostSlots> hosts) {
  std::vector<std::string> items;
  for (const auto& [name, slots] : hosts) items.push_back(join_host_port(name, slots));
  return join(items, ",");
}

std::vector<HostSlots> parse_hostfile(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.find('\0') != nowhere) refuse("it holds zero bytes; save it as plain text in UTF-8");
  HostCollector collector;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(std::min<std::size_t>(text.size(), text.starts_with("\r\n") ? 2 : 1));
    try {
      read_line(line, collector);
    } catch (const Error& error) {
      refuse("line {}: {}", number, error.what());
    }
  }
  return collector.hosts;
}

std::vector<HostSlots> read_hostfile(const std::string& path) {
  const auto text = read_small_file(path);
  if (!text) refuse("cannot read '{}': {}", path, errno_text(errno));
  try {
    return parse_hostfile(*text);
  } catch (const Error& error) {
    refuse("{}: {}", path, error.what());
  }
}

bool is_loopback_name(const std::string& name) {
  in_addr address{};
  return name == "localhost" || name == "::1" ||
         (name.starts_with("127.") && inet_pton(AF_INET, name.c_str(), &address) == 1);
}

bool is_this_host(const std::string& name) {
  const std::string own = host_name();
  return is_loopback_name(name) || name == own || name == own.substr(0, own.find('.'));
}

}  // namespace lockstep::launch
