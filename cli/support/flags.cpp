#include "cli/support/flags.hpp"

#include <CLI/CLI.hpp>

#include "cli/support/help.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {
namespace {

std::string valid_flags(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::Option* option : app.get_options()) names.push_back(option->get_name());
  return join(names, ", ");
}

void refuse_unknown_flags(const CLI::App& app) {
  for (const std::string& word : app.remaining()) {
    if (word.size() > 1 && word[0] == '-')
      refuse("unknown flag '{}'; choose from {}", word, valid_flags(app));
  }
}

/// CLI11 gives the flags' names only inside its text: "--ranks: 1 required N missing", "--a requires --b".
std::string in_plain_words(const CLI::ParseError& error) {
  const std::string text = error.what();
  const std::string flag = text.substr(0, text.find_first_of(": "));
  if (error.get_name() == "RequiresError") return flag + " needs" + text.substr(text.rfind(' '));
  return (text.ends_with(" missing") ? flag + " needs a value" : text) + "; see --help";
}

std::optional<Seconds> to_duration(std::string_view text) {
  const std::size_t unit = text.empty() ? std::string_view::npos : std::string_view("smh").find(text.back());
  const auto number = to_number(unit == std::string_view::npos ? text : text.substr(0, text.size() - 1));
  if (!number || *number < 0) return std::nullopt;
  return std::min(Seconds(*number * (unit == 2 ? 3600 : unit == 1 ? 60 : 1)), Deadline::longest);
}

}  // namespace

Seconds parse_duration(const std::string& text) {
  const Seconds span = to_duration(text).value_or(Seconds(0));
  if (span.count() <= 0) refuse("give a time above 0, such as 90, 90s, 5m or 2h, not '{}'", text);
  return span;
}

int parse_list_item(const std::string& text, int most) {
  const std::int64_t item = to_integer(text).value_or(0);
  if (item < 1 || item > most) refuse("give whole numbers from 1 to {}, not '{}'", most, text);
  return static_cast<int>(item);
}

struct Flags::Parser {
  CLI::App app;
  std::shared_ptr<HelpFormatter> help = std::make_shared<HelpFormatter>();
  std::vector<std::string>* words = nullptr;
  std::vector<std::function<void()>> after_parsing;
};

Flags::Flags(const std::string& command, const std::string& summary) : parser_(std::make_unique<Parser>()) {
  parser_->app.name(command)->description(summary)->formatter(parser_->help)->allow_extras();
  parser_->app.set_help_flag("-h,--help", "Print this page");
}

Flags::~Flags() = default;

void Flags::value(const std::string& names, const std::string& hint, const std::string& help, Reader read,
                  const std::string& shown_default) {
  const auto read_each = [name = split(names, ',').back(), read = std::move(read)](const Arguments& values) {
    try {
      for (const std::string& given : values) {
        if (given.empty()) refuse("the value is empty");
        if (given.starts_with("--")) refuse("a value is missing before {}", given);
        read(given);
      }
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("{}: {}", name, error.what()));
    }
    return true;
  };
  parser_->app.add_option(names, CLI::callback_t(read_each), help)
      ->type_name(hint)
      ->default_str(shown_default)
      ->take_all();
}

void Flags::list(const std::string& names, const std::string& hint, const std::string& help, Reader read) {
  // Not CLI11's delimiter, which answers a list without items by taking the next word for it.
  value(names, hint + ",...", help, [read = std::move(read)](const std::string& given) {
    const auto items = split(given, ',');
    if (items.empty()) refuse("the list is empty");
    for (const std::string& item : items) read(std::string(trim(item)));
  });
}

void Flags::toggle(const std::string& names, bool& target, const std::string& help) {
  const auto set = [&target, flipped = !target] { target = flipped; };
  parser_->app.add_flag_callback(names, set, help)->disable_flag_override();
}

void Flags::text(const std::string& names, std::string& target, const std::string& hint,
                 const std::string& help) {
  const auto read = [&target](const std::string& given) { target = given; };
  value(names, hint, help, read, target);
}

void Flags::choice(const std::string& names, std::string& target, const std::vector<std::string>& choices,
                   const std::string& help) {
  one_of(names, choices, help, target, [&target](const std::string& given) { target = given; });
}

void Flags::one_of(const std::string& names, const std::vector<std::string>& choices, const std::string& help,
                   const std::string& start, Reader store) {
  const auto read = [choices, store = std::move(store)](const std::string& given) {
    if (std::ranges::count(choices, given) == 0)
      refuse("unknown value '{}'; choose from {}", given, join(choices, ", "));
    store(given);
  };
  value(names, join(choices, "|"), help, read, start);
}

void Flags::size(const std::string& names, std::uint64_t& target, const std::string& help) {
  const auto read = [&target](const std::string& given) { target = parse_size(given); };
  value(names, "SIZE", help, read, target == 0 ? "" : format_size(target));
}

void Flags::number(const std::string& names, double& target, double least, const std::string& help) {
  const auto read = [&target, least](const std::string& given) {
    const auto parsed = to_number(given);
    if (!parsed || *parsed < least) refuse("give a number of at least {:g}, not '{}'", least, given);
    target = *parsed;
  };
  value(names, "X", help, read, target < least ? "" : fmt::format("{:g}", target));
}

void Flags::seconds(const std::string& names, Seconds& target, const std::string& help) {
  const auto read = [&target](const std::string& given) {
    const auto span = to_duration(given);
    if (!span) refuse("give a time such as 0, 90, 90s, 5m or 2h, not '{}'", given);
    target = *span;
  };
  value(names, "SECONDS", help, read, fmt::format("{:g}", target.count()));
}

void Flags::whole_number(const std::string& names, std::int64_t least, std::int64_t most,
                         const std::string& help, std::int64_t start,
                         std::function<void(std::int64_t)> store) {
  // Not CLI::Range, which reads 010 as eight.
  const auto read = [least, most, store = std::move(store)](const std::string& given) {
    const auto parsed = to_integer(given);
    if (!parsed || *parsed < least || *parsed > most) {
      refuse("give a whole number of at least {}{}, not '{}'", least,
             most == unlimited ? "" : fmt::format(" and at most {}", most), given);
    }
    store(*parsed);
  };
  value(names, "N", help, read, start < least ? "" : std::to_string(start));
}

void Flags::words(const std::string& hint, std::vector<std::string>& target, const std::string& help) {
  // Not a positional of CLI11's, which would take a program's argument "[a,b]" for two.
  parser_->words = &target;
  parser_->help->words_hint = hint;
  parser_->help->words_help = help;
}

void Flags::needs(const std::string& name, const std::string& other) {
  parser_->app.get_option(name)->needs(other);
}

void Flags::legend(const std::string& kind, std::vector<std::string> names) {
  parser_->help->legends.push_back({kind, std::move(names)});
}

void Flags::after_parsing(std::function<void()> step) { parser_->after_parsing.push_back(std::move(step)); }

void Flags::parse(const Arguments& arguments) {
  CLI::App& app = parser_->app;
  const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
  try {
    app.parse(Arguments(std::make_reverse_iterator(dashes), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    throw NothingLeftToDo();
  } catch (const CLI::ParseError& error) {
    refuse_unknown_flags(app);
    refuse("{}", in_plain_words(error));
  }
  refuse_unknown_flags(app);
  std::vector<std::string> others = app.remaining();
  if (dashes != arguments.end()) others.insert(others.end(), dashes + 1, arguments.end());
  if (parser_->words != nullptr) {
    *parser_->words = others;
  } else if (!others.empty()) {
    refuse("unexpected argument '{}'; the flags are {}", others.front(), valid_flags(app));
  }
  for (const auto& step : parser_->after_parsing) step();
}

bool Flags::given(const std::string& name) const {
  const CLI::Option* option = parser_->app.get_option_no_throw(name);
  return option != nullptr && option->count() > 0;
}

}  // namespace lockstep::cli
