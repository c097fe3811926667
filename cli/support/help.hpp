// The page that --help prints. The shell's completion reads it, and the Python commands keep to its layout.
#pragma once

#include <CLI/CLI.hpp>

namespace lockstep::cli {

/// Lays out an app's flags. CLI11 2.1's own layout wraps no line.
///
/// An option's type name is its hint, which stands for the value: choices in lower case, or kinds in
/// capitals, with '|' between them. The page ends with a legend for each kind that a hint names.
struct HelpFormatter : CLI::Formatter {
  /// The values of one kind.
  struct Legend {
    std::string kind;
    std::vector<std::string> names;
  };

  std::string make_help(const CLI::App* app, std::string name, CLI::AppFormatMode mode) const override;
  std::string make_option(const CLI::Option* option, bool is_positional) const override;
  std::string make_footer(const CLI::App* app) const override;

  /// For the words that are not flags. Empty if the command takes none.
  std::string words_hint;
  std::string words_help;
  /// Besides those of the kinds that all commands share.
  std::vector<Legend> legends;
};

}  // namespace lockstep::cli
