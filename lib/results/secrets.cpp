#include "lib/results/secrets.hpp"

#include <nlohmann/json.hpp>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "lib/json_object.hpp"

namespace lockstep {
namespace {

using Words = std::vector<std::string>;
constexpr std::size_t nowhere = std::string_view::npos;

struct SecretRules {
  JsonObject file = JsonObject::parse(
#include "secret_rules.inc"
  );
  Words tuning_variables = file.texts("tuning_variables");
  Words secret_name_parts = file.texts("secret_name_parts");
  Words ordinary_name_parts = file.texts("ordinary_name_parts");
  Words ordinary_name_endings = file.texts("ordinary_name_endings");
  Words ordinary_values = file.texts("ordinary_values");
  Words ordinary_value_endings = file.texts("ordinary_value_endings");
  Words before_name_and_value = file.texts("before_name_and_value");
  Words before_header = file.texts("before_header");
  Words before_secret = file.texts("before_secret");
  Words token_prefixes = file.texts("token_prefixes");
};

const SecretRules& secret_rules() {
  static const SecretRules rules;
  return rules;
}

bool is_among(std::string_view text, const Words& words) {
  return std::ranges::find(words, text) != words.end();
}

bool starts_with_any(std::string_view text, const Words& starts) {
  return std::ranges::any_of(starts, [&](const std::string& start) { return text.starts_with(start); });
}

bool ends_with_any(std::string_view text, const Words& endings) {
  return std::ranges::any_of(endings, [&](const std::string& ending) { return text.ends_with(ending); });
}

// <cctype> would follow the locale.
bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }
bool is_small_letter(char c) { return c >= 'a' && c <= 'z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter_or_digit(char c) { return is_capital(c) || is_small_letter(c) || is_digit(c); }
bool is_in_name(char c) { return is_letter_or_digit(c) || c == '_' || c == '.' || c == '-'; }
bool is_quote(char c) { return c == '\'' || c == '"'; }

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = is_capital(c) ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

bool is_ordinary_value(std::string_view value) {
  return (ends_with_any(value, secret_rules().ordinary_value_endings) && value.find(' ') == nowhere) ||
         is_among(in_lower_case(value), secret_rules().ordinary_values);
}

/// Some services' tokens are known by their prefix, after which come random letters and digits.
bool is_token(std::string_view word) {
  constexpr int random_run = 16;
  if (!starts_with_any(word, secret_rules().token_prefixes)) return false;
  int run = 0;
  for (std::size_t i = 0; i < word.size() && run < random_run; ++i)
    run = is_letter_or_digit(word[i]) ? run + 1 : 0;
  return run == random_run && std::ranges::any_of(word, [](char c) { return is_capital(c) || is_digit(c); });
}

/// Says where the secrets in one text begin and end.
class SecretFinder {
 public:
  struct Span {
    std::size_t start, end;
  };

  explicit SecretFinder(std::string_view text) : text_(text) {}

  [[nodiscard]] std::size_t end_of_name(std::size_t at) const {
    while (is_in_name(letter(at))) ++at;
    return at;
  }

  /// The secret that a word is, or announces.
  [[nodiscard]] std::optional<Span> secret_at(Span word, std::string_view previous) const {
    const auto [start, end] = word;
    const std::string_view name = text_.substr(start, end - start);
    for (const std::string& phrase : secret_rules().before_secret) {
      if (text_.size() - start >= phrase.size() &&
          strncasecmp(&text_[start], phrase.c_str(), phrase.size()) == 0)
        return value(after_spaces(start + phrase.size()));
    }
    if (is_token(name)) return word;
    if (has("://", end)) return login(end + 3);
    const char opener = start == 0 ? '\0' : text_[start - 1];
    const bool is_http_header = (is_quote(opener) && has(": ", end)) ||
                                (is_among(previous, secret_rules().before_header) && has(":", end));
    if (has("=", end) || is_http_header)
      return is_secret_name(name)
                 ? std::optional(value(is_http_header ? after_spaces(end + 1) : end + 1, opener))
                 : std::nullopt;
    const bool takes_next_word =
        name.starts_with('-') || is_among(previous, secret_rules().before_name_and_value);
    const auto next = next_word(end, takes_next_word);
    return next && is_secret_name(name) ? std::optional(value(*next)) : std::nullopt;
  }

 private:
  /// How a shell writes a quote inside quotes.
  static constexpr std::string_view inner_quote = "'\\''";

  [[nodiscard]] char letter(std::size_t at) const { return at < text_.size() ? text_[at] : '\0'; }
  [[nodiscard]] bool has(std::string_view part, std::size_t at) const {
    return at <= text_.size() && text_.substr(at).starts_with(part);
  }
  [[nodiscard]] std::size_t after_spaces(std::size_t at) const {
    return std::min(text_.find_first_not_of(" \t", at), text_.size());
  }

  /// After `"name":`, or after a flag, which may stand in a printed list.
  [[nodiscard]] std::optional<std::size_t> next_word(std::size_t at, bool is_flag) const {
    if (is_quote(letter(at)) && letter(at + 1) == ':' && is_quote(letter(after_spaces(at + 2))))
      return after_spaces(at + 2);
    if (!is_flag) return std::nullopt;
    if (is_quote(letter(at)) && letter(at + 1) == ',') at += 2;
    const std::size_t next = after_spaces(at);
    return next > at && !has("--", next) ? std::optional(next) : std::nullopt;
  }

  [[nodiscard]] std::size_t closing(std::string_view quote, std::size_t at) const {
    while (at < text_.size()) {
      if (quote == "'" && has(inner_quote, at)) {
        at += inner_quote.size();
      } else if (has(quote, at)) {
        break;
      } else {
        at += quote == "\"" && text_[at] == '\\' ? 2 : 1;
      }
    }
    return std::min(at, text_.size());
  }

  [[nodiscard]] std::size_t end_of_unquoted(std::size_t at, bool is_list_item) const {
    while (at < text_.size()) {
      const char c = text_[at];
      if (is_list_item ? has(inner_quote, at) : c == '\\') {
        at += is_list_item ? inner_quote.size() : 2;
        continue;
      }
      const bool assignment_follows = (c == ';' || (!is_list_item && (c == '&' || c == ','))) &&
                                      is_in_name(letter(at + 1)) && letter(end_of_name(at + 1)) == '=';
      const bool word_ends = is_list_item ? is_quote(c) && letter(at + 1) == ' ' : c == ' ' || c == '\t';
      if (assignment_follows || word_ends || c == '\r' || c == '\n') break;
      ++at;
    }
    return std::min(at, text_.size());
  }

  /// `opener` stands before the name. A quote there, or a list's semicolon, lets the value hold spaces.
  [[nodiscard]] Span value(std::size_t start, char opener = '\0') const {
    if (is_quote(opener)) return {start, closing({&opener, 1}, start)};
    for (const std::string_view quote : {"'\\''", "\\\"", "'", "\""}) {
      if (has(quote, start)) return {start + quote.size(), closing(quote, start + quote.size())};
    }
    const std::string_view word = text_.substr(start, end_of_unquoted(start, opener == ';') - start);
    return {start, start + (word.find_last_not_of("'\",;)]}") + 1)};
  }

  /// In a URL. A password may hold a slash, but what follows a host's colon is a number.
  [[nodiscard]] std::optional<Span> login(std::size_t start) const {
    constexpr std::size_t longest = 2000;
    std::string_view rest = text_.substr(start, longest);
    rest = rest.substr(0, rest.find_first_of(" \t\r\n"));
    const std::string_view host = rest.substr(0, rest.find('/'));
    const std::size_t colon = host.find(':');
    const bool may_go_on = host.find('@') == nowhere && !host.starts_with('[') && colon != nowhere &&
                           colon + 1 < host.size() && !is_digit(host[colon + 1]);
    const std::size_t length = (may_go_on ? rest : host).rfind('@');
    return length == nowhere || length == 0 ? std::nullopt : std::optional(Span{start, start + length});
  }

  std::string_view text_;
};

/// With its quotes. One that does not parse is masked as it stands.
std::string mask_json_string(std::string_view quoted) {
  const auto parsed = nlohmann::ordered_json::parse(quoted, nullptr, false);
  if (!parsed.is_string()) return mask_secrets(quoted);
  const auto& text = parsed.get_ref<const std::string&>();
  const std::string masked = mask_secrets(text);
  if (masked == text) return std::string(quoted);
  return nlohmann::ordered_json(masked).dump(-1, ' ', false,
                                             nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace

std::vector<std::pair<std::string, std::string>> tuning_variables() {
  std::vector<std::pair<std::string, std::string>> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    const std::size_t sign = assignment.find('=');
    if (sign != nowhere && starts_with_any(assignment.substr(0, sign), secret_rules().tuning_variables))
      variables.emplace_back(assignment.substr(0, sign), assignment.substr(sign + 1));
  }
  return variables;
}

bool is_secret_name(std::string_view name) {
  std::string words = "_";
  for (const char c : in_lower_case(name)) words += is_small_letter(c) ? c : '_';
  words += '_';
  if (ends_with_any(words, secret_rules().ordinary_name_endings)) return false;
  for (const std::string& part : secret_rules().ordinary_name_parts) {
    for (std::size_t at = 0; (at = words.find(part, at)) != nowhere; ++at)
      words.replace(at, part.size(), 1, '_');
  }
  return std::ranges::any_of(secret_rules().secret_name_parts,
                             [&](const std::string& part) { return words.find(part) != nowhere; });
}

std::string mask_secrets(std::string_view text) {
  const SecretFinder finder(text);
  std::string masked;
  std::size_t copied = 0;
  std::string_view previous;
  for (std::size_t at = 0; at < text.size();) {
    const SecretFinder::Span word{at, finder.end_of_name(at)};
    at = std::max(word.end, at + 1);
    if (word.start == word.end) continue;
    const auto secret = finder.secret_at(word, previous);
    previous = text.substr(word.start, word.end - word.start);
    if (!secret) continue;
    at = secret->end;
    if (is_ordinary_value(text.substr(secret->start, at - secret->start))) continue;
    masked.append(text.substr(copied, secret->start - copied)).append("…");
    copied = at;
  }
  return masked.append(text.substr(copied));
}

std::string mask_json(std::string_view json) {
  std::string masked;
  for (std::size_t start = 0; (start = json.find('"')) != nowhere;) {
    std::size_t end = start + 1;
    while (end < json.size() && json[end] != '"') end += json[end] == '\\' ? 2 : 1;
    end = std::min(end + 1, json.size());
    masked.append(json.substr(0, start)).append(mask_json_string(json.substr(start, end - start)));
    json.remove_prefix(end);
  }
  return masked.append(json);
}

}  // namespace lockstep
