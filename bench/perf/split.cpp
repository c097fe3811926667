#include "bench/perf/split.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::bench {
namespace {

/// Removes the prefix, in either case, if the text starts with it.
bool take_prefix(std::string_view& text, std::string_view prefix) {
  const auto lower = [](char letter) { return std::tolower(static_cast<unsigned char>(letter)); };
  if (!std::ranges::equal(text.substr(0, prefix.size()), prefix, {}, lower, lower)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<std::uint32_t> digits_in_base(std::string_view digits, int base) {
  std::uint32_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(value) : std::nullopt;
}

/// As C writes numbers, so a leading zero means octal.
std::optional<std::uint32_t> number_with_base(std::string_view text) {
  if (take_prefix(text, "0x")) return digits_in_base(text, 16);
  if (take_prefix(text, "0b")) return digits_in_base(text, 2);
  return digits_in_base(text, text.starts_with('0') ? 8 : 10);
}

}  // namespace

Split Split::parse(std::string_view text) {
  // In the order of the rules.
  constexpr std::array<std::array<std::string_view, 2>, 4> spellings{
      {{"AND", "&"}, {"OR", "|"}, {"MOD", "%"}, {"DIV", "/"}}};
  std::string_view rest = trim(text);
  if (number_with_base(rest) == 0U) return {};
  for (std::size_t index = 0; index < spellings.size(); ++index) {
    if (!take_prefix(rest, spellings[index][0]) && !take_prefix(rest, spellings[index][1])) continue;
    const auto named = static_cast<Rule>(index);
    const auto number = number_with_base(trim(rest));
    if (!number) break;
    if (*number == 0 && named >= Rule::remainder)
      refuse("NCCL_TESTS_SPLIT is '{}', which divides by 0", text);
    return {named, *number};
  }
  refuse("NCCL_TESTS_SPLIT is '{}', but must be AND, OR, MOD or DIV and then a number, as in 'AND 0x7'",
         text);
}

Split Split::parse_mask(std::string_view text) {
  std::string_view digits = trim(text);
  take_prefix(digits, "0x");
  const auto mask = digits_in_base(digits, 16);
  if (!mask) refuse("NCCL_TESTS_SPLIT_MASK is '{}', but must be a hexadecimal number, such as 0x7", text);
  return {Rule::bit_and, *mask};
}

int Split::group_of(int process) const {
  const auto number = static_cast<std::uint32_t>(process);
  if (rule == Rule::remainder) return static_cast<int>(number % value);
  if (rule == Rule::quotient) return static_cast<int>(number / value);
  return static_cast<int>((rule == Rule::bit_and ? number & value : number | value) & INT32_MAX);
}

}  // namespace lockstep::bench
