// The page that --help prints. The shell's completion reads it, and the Python commands keep to its layout.
#pragma once

#include <string>
#include <vector>

namespace lockstep::cli {

struct HelpPage {
  struct Row {
    /// Such as "-b,--minbytes"; empty for the words that are not flags.
    std::string names;
    /// What stands for the value: choices in lower case, or kinds in capitals, with '|' between them.
    std::string hint;
    std::string help;
  };
  /// The values of one kind.
  struct Legend {
    std::string kind;
    std::vector<std::string> names;
  };

  /// Adds the legends of the kinds that all commands share, where a hint names one.
  [[nodiscard]] std::string text() const;

  std::string command;
  std::string summary;
  Row words;
  std::vector<Row> flags;
  std::vector<Legend> legends;
};

}  // namespace lockstep::cli
