#include "log_lines.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <sstream>

namespace lockstep::plugins::nccl {
namespace {

/// From the quietest.
constexpr std::array log_levels{"VERSION", "WARN", "ATTN", "INFO", "ABORT", "TRACE"};

bool mentions(const std::string& line, const std::string& words) {
  return line.find(words) != std::string::npos;
}

}  // namespace

std::string transport_in(const std::string& line) {
  if (mentions(line, "NVLS comm ")) return "NVLS";
  for (const std::string name : {"P2P", "SHM", "COLLNET"}) {
    if (mentions(line, " via " + name)) return name;
  }
  const std::size_t via = line.find(" via NET/");
  if (via == std::string::npos) return "";
  const std::size_t start = via + 5;
  return line.substr(start, line.find('/', start + 4) - start);
}

std::string algorithm_in(const std::string& line) {
  // In the order of NCCL's numbers.
  constexpr std::array algorithms{"Tree", "Ring", "CollnetDirect", "CollnetChain", "NVLS", "NVLSTree", "PAT"};
  constexpr std::array protocols{"LL", "LL128", "Simple"};
  const std::string mark = " Bytes -> Algo ";
  const std::size_t at = line.find(mark);
  if (at == std::string::npos) return "";
  std::size_t algorithm = 0;
  std::size_t protocol = 0;
  std::string between;
  std::istringstream words(line.substr(at + mark.size()));
  if (!(words >> algorithm >> between >> protocol)) return "";
  if (algorithm >= algorithms.size() || protocol >= protocols.size()) return "";
  return std::string(algorithms.at(algorithm)) + "/" + protocols.at(protocol);
}

LogFilter::LogFilter(const std::string& level, const std::string& added_levels) {
  const auto* const loudest = std::ranges::find_if(
      log_levels, [&](const char* name) { return strcasecmp(name, level.c_str()) == 0; });
  if (loudest != log_levels.end()) levels_.insert(log_levels.begin(), loudest + 1);
  for (const char* name : log_levels) {
    if (strcasestr(added_levels.c_str(), name) != nullptr ||
        strcasestr(added_levels.c_str(), "ALL") != nullptr)
      levels_.insert(name);
  }
}

bool LogFilter::shows(const std::string& line) {
  if (shows_info()) return true;
  for (const std::string name : log_levels) {
    if (mentions(line, " NCCL " + name + " ")) shows_message_ = levels_.contains(name);
  }
  return shows_message_ || (levels_.contains("VERSION") && mentions(line, "NCCL version"));
}

}  // namespace lockstep::plugins::nccl
