// One line of the results file.
#pragma once

#include <functional>

#include "lib/json_object.hpp"

namespace lockstep {

using Record = JsonObject;

/// Where a producer sends its records.
using RecordSink = std::function<void(const Record&)>;

}  // namespace lockstep
