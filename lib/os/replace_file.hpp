#pragma once

#include <string>
#include <string_view>

namespace lockstep {

/// Makes `path` hold `bytes`. A reader, or a crash, finds the whole old file or the whole new one.
void replace_file(const std::string& path, std::string_view bytes);

}  // namespace lockstep
