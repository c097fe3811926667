#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/history/history.hpp"
#include "lib/history/line_reader.hpp"
#include "lib/json_object.hpp"

namespace lockstep::history {

inline constexpr std::size_t longest_line = std::size_t{64} << 20U;

/// All that one rank wrote about one step.
struct Step {
  std::int64_t number = 0;
  std::vector<Intent> intents;
  /// The last, if there were several.
  std::optional<Commit> commit;
  std::int64_t commits = 0;
};

/// Reads one history file a step at a time. A last line that a kill cut short is left out. Any other damage
/// is refused, with the file and the line.
class Reader {
 public:
  explicit Reader(const std::string& path);

  /// Nothing if the rank died before it had written its first line.
  [[nodiscard]] const std::optional<Header>& header() const { return header_; }
  /// Nothing after the last.
  std::optional<Step> next();
  /// Whether the line that says that the rank ran all its steps has been read.
  [[nodiscard]] bool finished() const { return finished_; }

 private:
  std::optional<JsonObject> next_line();
  Step& step_numbered(std::int64_t number, std::optional<Step>& completed);

  LineReader lines_;
  std::optional<Header> header_;
  std::int64_t first_step_ = 1;
  /// The step whose lines are being read.
  std::optional<Step> open_;
  bool finished_ = false;
};

}  // namespace lockstep::history
