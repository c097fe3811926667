// Small text conversions.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

std::string join(const std::vector<std::string>& parts, std::string_view separator);
/// Empty parts are dropped.
std::vector<std::string> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);

/// Nothing unless the whole text is such a number.
std::optional<std::int64_t> to_integer(std::string_view text);
std::optional<double> to_number(std::string_view text);

/// "64M", "1.5k", "2GiB", "512": powers of 1024, in either case. Refuses anything else.
std::uint64_t parse_size(std::string_view text);
/// "8 B", "1.5 KiB", "64 MiB".
std::string format_size(std::uint64_t bytes);

/// The text with all that a terminal would obey spelt out, as in "\x1b": control characters other than tab
/// and line feed, marks that reorder text, and bytes that are not UTF-8. A second pass changes nothing.
std::string printable(std::string_view text);

/// The words as one command that a shell reads back unchanged.
std::string shell_command(const std::vector<std::string>& words);

}  // namespace lockstep
