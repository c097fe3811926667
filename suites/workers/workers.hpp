#pragma once

#include <string>

namespace lockstep {

/// What a program that starts jobs must do when it is run as `PROGRAM worker NAME TASK`.
void run_worker(const std::string& name, const std::string& task);

}  // namespace lockstep
