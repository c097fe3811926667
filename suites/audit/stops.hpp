// Where the ranks of a generation stopped.
#pragma once

#include <map>
#include <tuple>

#include "lib/history/reader.hpp"
#include "suites/audit/check.hpp"

namespace lockstep::audit {

struct Stop {
  enum class Kind : std::uint8_t { in_step, after_step, finished };

  std::int64_t step = 0;
  Kind kind = Kind::after_step;

  bool operator==(const Stop&) const = default;
  /// From the furthest behind.
  bool operator<(const Stop& other) const { return progress() < other.progress(); }
  [[nodiscard]] std::tuple<std::int64_t, bool, bool> progress() const {
    return {step, kind != Kind::in_step, kind == Kind::finished};
  }
};

/// Follows one rank's history to its end.
class RankReader {
 public:
  explicit RankReader(const std::string& path);

  [[nodiscard]] const std::optional<history::Header>& header() const { return reader_.header(); }
  std::optional<history::Step> next();
  [[nodiscard]] bool finished() const { return reader_.finished(); }
  /// After the last step.
  [[nodiscard]] Stop stop() const;

 private:
  history::Reader reader_;
  Stop last_;
  std::int64_t committed_ = 0;
};

/// By rank.
using Stops = std::map<int, Stop>;

Stops stops_in(const std::map<int, std::string>& files);
/// "rank 1 stopped after step 7; ranks 0, 2-5 stopped in step 8".
std::string describe(const Stops& stops);

}  // namespace lockstep::audit
