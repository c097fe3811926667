#pragma once

#include <functional>
#include <string>

#include "lib/deadline.hpp"

namespace lockstep {

/// What `answer` returns in a forked copy of this process, whose own output is dropped. Throws `unsupported`,
/// saying how the child ended, if it gives no answer in time.
std::string ask_child(const std::function<std::string()>& answer, const Deadline& deadline);

}  // namespace lockstep
