// Cray PALS tells a rank its number in a variable, but the job's size only in a file, at PALS_APINFO.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep::detail {

struct PalsApplication {
  int ranks = 0;
  int hosts = 0;
  /// Rank 0's.
  std::string first_host;
};

/// From that file's bytes. Nothing if they are cut short, or of a version that we do not know.
std::optional<PalsApplication> read_pals_application(std::string_view bytes);

}  // namespace lockstep::detail
