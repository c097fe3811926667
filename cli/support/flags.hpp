// Keeps CLI11's header, which is slow to compile, out of the commands.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lib/deadline.hpp"

namespace lockstep::cli {

/// The words after the command's name.
using Arguments = std::vector<std::string>;

/// Thrown by Flags::parse when the program is to exit 0: after the help, and under someone else's launcher in
/// every process but rank 0, once it has served that one.
struct NothingLeftToDo {};

/// A time above 0, written as for Flags::seconds.
Seconds parse_duration(const std::string& text);
/// An item of a list of whole numbers from 1 to `most`.
int parse_list_item(const std::string& text, int most);

/// Declares a command's flags, parses them and prints its help.
///
/// Flags are named as in "--ranks" or "-b,--minbytes". A target must outlive parse(), and keeps its value,
/// which the help shows as the default, unless the flag is given.
class Flags {
 public:
  using Reader = std::function<void(const std::string& value)>;
  static constexpr std::int64_t unlimited = std::numeric_limits<std::int64_t>::max();

  /// `command` is as the user types it: "lockstep check".
  Flags(const std::string& command, const std::string& summary);
  Flags(const Flags&) = delete;
  Flags& operator=(const Flags&) = delete;
  ~Flags();

  /// Calls `read` with each value given. What it refuses is refused in the flag's name.
  void value(const std::string& names, const std::string& hint, const std::string& help, Reader read,
             const std::string& shown_default = "");
  /// The same for each item of comma-separated lists.
  void list(const std::string& names, const std::string& hint, const std::string& help, Reader read);

  /// Giving it turns the target's default over.
  void toggle(const std::string& names, bool& target, const std::string& help);
  void text(const std::string& names, std::string& target, const std::string& hint, const std::string& help);
  void choice(const std::string& names, std::string& target, const std::vector<std::string>& choices,
              const std::string& help);
  /// One of two words, each of which stands for a value.
  template <class T>
  void either(const std::string& names, T& target, const std::pair<std::string, T>& one,
              const std::pair<std::string, T>& other, const std::string& help) {
    const std::string start = target == one.second ? one.first : target == other.second ? other.first : "";
    one_of(names, {one.first, other.first}, help, start, [&target, one, other](const std::string& given) {
      target = given == one.first ? one.second : other.second;
    });
  }
  /// In bytes, or with K, M or G. The help shows no default of 0.
  void size(const std::string& names, std::uint64_t& target, const std::string& help);
  /// A finite number of at least `least`.
  void number(const std::string& names, double& target, double least, const std::string& help);
  /// A time such as 90, 90s, 5m or 2h, which may be zero.
  void seconds(const std::string& names, Seconds& target, const std::string& help);
  /// A whole number from `least` to `most`, or to what the target holds.
  template <class Integer>
  void integer(const std::string& names, Integer& target, std::int64_t least, std::int64_t most,
               const std::string& help) {
    const auto fits = static_cast<std::uint64_t>(std::numeric_limits<Integer>::max());
    whole_number(names, least, most > 0 && fits < static_cast<std::uint64_t>(most) ? fits : most, help,
                 static_cast<std::int64_t>(target),
                 [&target](std::int64_t given) { target = static_cast<Integer>(given); });
  }

  /// The words that are not flags, and all words after "--". Without this, any such word is refused.
  void words(const std::string& hint, std::vector<std::string>& target, const std::string& help);

  /// Refuses the first flag without the second. Add both before.
  void needs(const std::string& name, const std::string& other);

  /// Lists in the help, and so for the shell's completion, what a word of a hint stands for.
  void legend(const std::string& kind, std::vector<std::string> names);

  /// Has parse() end by calling `step`, after those that were added earlier.
  void after_parsing(std::function<void()> step);

  /// Refuses an unknown flag with the valid ones.
  void parse(const Arguments& arguments);
  /// After parse(), by any of its names.
  [[nodiscard]] bool given(const std::string& name) const;

 private:
  void one_of(const std::string& names, const std::vector<std::string>& choices, const std::string& help,
              const std::string& start, Reader store);
  void whole_number(const std::string& names, std::int64_t least, std::int64_t most, const std::string& help,
                    std::int64_t start, std::function<void(std::int64_t)> store);

  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace lockstep::cli
